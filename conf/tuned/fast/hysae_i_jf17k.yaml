# @package _global_
model:
  kernels: [1]
  dilations: [1]
  input_dropout: 0.0
  feature_dropout: 0.8
  hidden_dropout: 0.4
recipe:
  loss: sampled
  lr: 0.003
  weight_decay: 0.1
  patience: null
  shared_lr: 1.0
  warmup: 0.1
trainer:
  max_epochs: 110
