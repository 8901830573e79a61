# @package _global_
recipe:
  weight_decay: 0.1
  precision: float32  # the products are too small for bfloat16 to pay
  patience: null
tasks:
  support: 5
trainer:
  max_epochs: 150
