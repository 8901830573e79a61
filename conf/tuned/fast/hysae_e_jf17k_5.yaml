# @package _global_
model:
  kernels: [2, 4]
  dilations: [1, 4]
  weights: [0.2, 0.8]
  input_dropout: 0.0
  feature_dropout: 0.9
  hidden_dropout: 0.3
recipe:
  examples: slots
  batch_size: 256
  lr: 0.003
  patience: null
  shared_lr: 1.0
  weight_decay: 0.0
  warmup: 0.1
trainer:
  max_epochs: 60
