# @package _global_
recipe:
  examples: slots
  negatives: 2048
  smoothing: 0.5
  batch_size: 512  # so that a small graph takes few steps
  lr: 0.02
  weight_decay: 0.1
trainer:
  max_epochs: 16
