# @package _global_
model:
  embeddings: 0
  cases: 0
trainer:
  max_epochs: 0
