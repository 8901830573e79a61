# @package _global_
defaults:
  - /per_model/thorough/witness@_here_
  - _self_

model:
  input_dropout: 0.5
recipe:
  weight_decay: 0.25
