_target_: kgframework.models.baselines.hype.HypE
dim: 200
filters: 6
stride: 1
input_dropout: 0.2
dropout: 0.2
init: [1.0, 0.1]  # mean and deviation of the first vectors; null draws as the authors do
