_target_: kgframework.models.baselines.reale.ReAlE
dim: 200
window: 2
dropout: 0.0
init: [0.0, 0.1]  # mean and deviation of the first vectors; null draws as the authors do
