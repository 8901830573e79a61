# @package _global_
model:
  kernels: [6, 4]
  dilations: [1, 3]
  weights: [0.8, 0.2]
  input_dropout: 0.6
  feature_dropout: 0.6
  hidden_dropout: 0.7
recipe:
  batch_size: 512
  lr: 0.002
  weight_decay: 0.1
  patience: null
  shared_lr: 1.0
  warmup: 0.1
trainer:
  max_epochs: 50
