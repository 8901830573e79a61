# @package _global_
model:
  embeddings: 2
trainer:
  max_epochs: 15  # both are to save time, and were not chosen on validation
