# @package _global_
model: {threshold: 0.5}  # as its authors have it. No rule here is sure enough for 0.9
