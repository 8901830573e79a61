# @package _global_
defaults:
  - /per_model/thorough/witness@_here_
  - _self_

model:
  embeddings: 8
  folds: 24
  withheld: 0.9
  dim: 256
  layers: 0
  input_dropout: 0.2
  shortlist: 128
  lookups: 64
  cases: 20000
  judge_epochs: 3
recipe:
  examples: queries
  smoothing: 0.1
  batch_size: 256
  lr: 0.01
trainer:
  max_epochs: 30
