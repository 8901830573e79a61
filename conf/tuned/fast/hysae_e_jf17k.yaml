# @package _global_
# The authors' scales under the recipe of hysae_i, with less dropout for the fewer epochs. Not chosen on validation.
defaults:
  - /tuned/fast/hysae_i_jf17k@_here_
  - _self_

model:
  kernels: [2, 5]
  dilations: [1, 5]
  weights: [0.9, 0.1]
  input_dropout: 0.1
  feature_dropout: 0.2
  hidden_dropout: 0.8
trainer:
  max_epochs: 50
