# @package _global_
recipe:
  lr: 0.01
  weight_decay: 0.1
  precision: float32  # the products are too small for bfloat16 to pay
  validate_every: 2
tasks:  # the overlaps need counts like those of a whole, sparse graph
  support: 200
  dropped: [0.2, 0.7]
trainer:
  max_epochs: 16
