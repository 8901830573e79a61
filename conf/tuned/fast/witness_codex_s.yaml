# @package _global_
defaults:
  - /per_model/thorough/witness@_here_
  - _self_

model:
  dim: 256
  layers: 0
  input_dropout: 0.2
  cases: 60000
recipe:
  examples: queries
  smoothing: 0.1
  batch_size: 256
  lr: 0.01
trainer:
  max_epochs: 30
