# @package _global_
# The authors' scale and dropout, under the recipe of hysae_e on WikiPeople-4. Not chosen on validation.
defaults:
  - /tuned/fast/hysae_e_wikipeople_4@_here_
  - _self_

model: {kernels: [1], dilations: [2], weights: [1.0], input_dropout: 0.5, feature_dropout: 0.4, hidden_dropout: 0.6}
recipe: {loss: sampled, negatives: 2048}
trainer: {max_epochs: 30}
