# @package _global_
model:
  input_dropout: 0.5
recipe:
  weight_decay: 0.25
