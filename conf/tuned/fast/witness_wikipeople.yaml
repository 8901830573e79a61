# @package _global_
defaults:
  - /per_model/thorough/witness@_here_
  - _self_

model:
  embeddings: 2
trainer:
  max_epochs: 12  # both are to save time on so large a graph, and were not chosen on validation
