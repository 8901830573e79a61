_target_: kgframework.models.baselines.getd.NTuckER
dim: null  # null takes the largest that fits
entries: 1100000  # of the core
input_dropout: 0.0
hidden_dropout: 0.2
init: [0.5, 0.3]  # mean and deviation of the first vectors; null draws as the authors do
