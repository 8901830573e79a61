# @package _global_
# The recipe of hysae_e with one scale. Not chosen on validation.
defaults:
  - /tuned/fast/hysae_e_wikipeople@_here_
  - _self_

model:
  kernels: [1]
  dilations: [1]
  feature_dropout: 0.5
trainer:
  max_epochs: 25
