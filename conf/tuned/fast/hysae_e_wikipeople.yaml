# @package _global_
model:
  kernels: [1, 1]
  dilations: [1, 1]
  input_dropout: 0.0
  feature_dropout: 0.6
  hidden_dropout: 0.2
  identity_start: true
recipe:
  loss: sampled
  negatives: 2048
  lr: 0.006
  shared_lr: 0.25
  weight_decay: 0.05
  patience: null
  warmup: 0.1
trainer:
  max_epochs: 45
