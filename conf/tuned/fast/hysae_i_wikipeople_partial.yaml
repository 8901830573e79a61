# @package _global_
defaults:
  - /tuned/fast/hysae_i_wikipeople@_here_
