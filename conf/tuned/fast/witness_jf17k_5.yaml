# @package _global_
defaults:
  - /per_model/thorough/witness@_here_
  - _self_

model:
  embeddings: 8
  dim: 64
  input_dropout: 0.4
recipe:
  lr: 0.007
trainer:
  max_epochs: 30
