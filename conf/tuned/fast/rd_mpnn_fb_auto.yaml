# @package _global_
model: {dim: 48, filters: 16}
recipe: {loss: fact_softmax, examples: facts, negatives: 32, validate_every: 8}
trainer: {max_epochs: 24}
