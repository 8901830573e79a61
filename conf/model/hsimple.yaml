_target_: kgframework.models.baselines.hype.HSimplE
dim: 200
dropout: 0.2
init: [1.0, 0.1]  # mean and deviation of the first vectors; null draws as the authors do
