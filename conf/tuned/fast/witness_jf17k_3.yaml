# @package _global_
defaults:
  - /per_model/thorough/witness@_here_
  - _self_

model:
  folds: 14
  withheld: 0.9
  shortlist: 96
recipe:
  loss: sampled
  batch_size: 512
  lr: 0.02
