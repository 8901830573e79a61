# @package _global_
# Small, so that a first run ends in seconds.
model:
  dim: 100
  input_dropout: 0.1
recipe:
  batch_size: 256
  lr: 0.04
  shared_lr: 0.15
  weight_decay: 0.2
  precision: float32  # the products are too small for bfloat16 to pay
trainer:
  max_epochs: 16
