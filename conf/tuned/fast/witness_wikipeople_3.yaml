# @package _global_
defaults:
  - /per_model/thorough/witness@_here_
  - _self_

model:
  embeddings: 2
recipe:
  loss: softmax
trainer:
  max_epochs: 15  # both are to save time, and were not chosen on validation
