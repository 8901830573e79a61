# @package _global_
# As hysae_i, with two scales. Not chosen on validation.
defaults:
  - /tuned/fast/hysae_i_wikipeople_3@_here_
  - _self_

model: {kernels: [3, 4], dilations: [1, 5], weights: [0.1, 0.9], input_dropout: 0.6, feature_dropout: 0.2}
