# @package _global_
model:
  kernels: [2, 3]
  dilations: [1, 3]
  weights: [0.4, 0.6]
  input_dropout: 0.8
  feature_dropout: 0.0
  hidden_dropout: 0.2
recipe:
  examples: slots
  batch_size: 384
  lr: 0.005
  weight_decay: 0.15
  patience: null
  shared_lr: 1.0
  warmup: 0.1
trainer:
  max_epochs: 45
