# @package _global_
# The authors' scales and dropout, under the recipe that suits hysae_i.
defaults:
  - /tuned/fast/hysae_i_jf17k@_here_
  - _self_

model:
  kernels: [2, 5]
  dilations: [1, 5]
  weights: [0.9, 0.1]
  input_dropout: 0.1
  feature_dropout: 0.2
  hidden_dropout: 0.9
