# @package _global_
# per_model=thorough/witness: more accurate than the default, and slower.
defaults:
  - /per_model/fast/witness@_here_
  - _self_

model:
  embeddings: 4
  folds: 8
  trials: 1024
  cases: 24000
recipe:
  batch_size: null
  lr: 0.012
trainer:
  max_epochs: 20
