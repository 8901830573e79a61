# @package _global_
defaults:
  - /per_model/thorough/witness@_here_
