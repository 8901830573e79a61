_target_: kgframework.models.baselines.s2s.S2S
dim: 128
blocks: 4
search: 0.25  # the share of the epochs
confidence: 0.0  # in a first core like HSimplE's; a short search never leaves it from 0.8 up
input_dropout: 0.0
hidden_dropout: 0.3
init: [1.0, 0.2]  # mean and deviation of the first vectors; null draws as the authors do
