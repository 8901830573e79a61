# @package _global_
defaults:
  - /tuned/fast/witness_wikipeople@_here_
  - _self_

# Small folds that are withheld for long, which paid on CoDEx-S. Not chosen on this graph's validation.
model:
  folds: 20
  withheld: 0.8
  cases: 60000
