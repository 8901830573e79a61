# @package _global_
defaults:
  - /tuned/fast/witness_wikipeople@_here_
