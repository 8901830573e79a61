# @package _global_
defaults:
  - /per_model/thorough/witness@_here_
  - _self_

model:
  cases: 60000
