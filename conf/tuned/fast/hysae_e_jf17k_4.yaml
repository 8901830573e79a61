# @package _global_
model:
  kernels: [5, 2]
  dilations: [1, 5]
  weights: [0.8, 0.2]
  input_dropout: 0.7
  feature_dropout: 0.2
  hidden_dropout: 0.4
recipe:
  batch_size: 512
  lr: 0.0015
  patience: null
  weight_decay: 0.05
  shared_lr: 1.0
  warmup: 0.1
trainer:
  max_epochs: 130
