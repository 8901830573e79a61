# @package _global_
model:
  shortlist: 256
  lookups: 64
