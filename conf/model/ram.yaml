_target_: kgframework.models.baselines.ram.RAM
dim: 100
parts: 2
bases: 10
role_dropout: 0.2
entity_dropout: 0.0
balanced: true
init: [1.0, 0.1]  # mean and deviation of the first vectors; null draws as the authors do
