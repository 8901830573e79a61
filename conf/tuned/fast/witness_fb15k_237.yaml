# @package _global_
defaults:
  - /tuned/fast/witness_wd50k@_here_
  - _self_

model:
  folds: 12
  withheld: 0.9
  shortlist: 128
  cases: 40000
  unlinked: true
trainer:
  max_epochs: 12
