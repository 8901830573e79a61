# @package _global_
# Entities are read seldom and learn fast. At their rate the shared layers would diverge.
recipe:
  lr: 0.02
  shared_lr: 0.15
  weight_decay: 0.2
  warmup: 0.3
trainer:
  max_epochs: 15
