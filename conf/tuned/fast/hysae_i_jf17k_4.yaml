# @package _global_
model:
  input_dropout: 0.5
  feature_dropout: 0.3
recipe:
  lr: 0.003
  shared_lr: 1.0
  weight_decay: 0.0
  warmup: 0.1
trainer:
  max_epochs: 40
