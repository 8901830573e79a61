# @package _global_
# The authors' README. 300 epochs are about their 10,000 tasks, and 20 about their 640 updates between validations.
model:
  dim: 512
  layers: 12
  feed_forward: 2048
  role_share: 1.0
  role_smoothing: 0.9
tasks:
  support: 5
  dropped: [0.0, 0.0]
  every_slot: false
recipe:
  lr: 0.0001
  smoothing: 0.8
  validate_every: 20
  patience: 3
trainer:
  max_epochs: 300
