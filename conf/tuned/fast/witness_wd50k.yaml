# @package _global_
defaults:
  - /per_model/thorough/witness@_here_
  - _self_

# Sized for two cores, and not chosen on validation.
model:
  embeddings: 2
  cases: 60000
trainer:
  max_epochs: 16
