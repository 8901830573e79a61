# @package _global_
model:
  embeddings: 2
trainer:
  max_epochs: 15
