# @package _global_
defaults:
  - /per_model/fast/hysae_i@_here_
