# @package _global_
recipe:
  examples: slots
  negatives: 2048
  smoothing: 0.5
  lr: 0.012
  weight_decay: 0.1
trainer:
  max_epochs: 20
