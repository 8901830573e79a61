# @package _global_
# A sparse graph, whose answers often lie many facts away.
model:
  dim: 200
  layers: 0
  shortlist: 128
  fanout: 32
  trials: 2048
  reach: 8192
  cases: 30000
