# @package _global_
# The heavier of the two scales of hysae_e.
defaults:
  - /tuned/fast/hysae_e_wikipeople_4@_here_
  - _self_

model: {kernels: [6], dilations: [1], weights: [1.0]}
trainer: {max_epochs: 40}
