# @package _global_
defaults:
  - /tuned/fast/witness_wd50k@_here_
  - _self_

model:
  unlinked: true
trainer:
  max_epochs: 12
