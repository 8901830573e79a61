_target_: kgframework.models.baselines.getd.GETD
dim: 50
rank: 16
input_dropout: 0.0
hidden_dropout: 0.3
init: [1.0, 0.5]  # mean and deviation of the first vectors; null draws as the authors do
