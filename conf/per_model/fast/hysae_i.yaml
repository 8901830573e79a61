# @package _global_
recipe:
  lr: 0.008
  shared_lr: 0.4
  weight_decay: 0.3
  warmup: 0.3
trainer:
  max_epochs: auto
