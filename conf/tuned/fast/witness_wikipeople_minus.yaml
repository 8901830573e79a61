# @package _global_
defaults:
  - /tuned/fast/witness_wikipeople@_here_
  - _self_

# Small folds that are withheld for long, which paid on CoDEx-S and JF17K-3. Not tuned on this graph.
model:
  folds: 20
  withheld: 0.9
  cases: 60000
