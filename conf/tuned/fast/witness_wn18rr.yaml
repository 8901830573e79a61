# @package _global_
model:
  trials: 1024
  cases: 60000
