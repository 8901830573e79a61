# @package _global_
model: {input_dropout: 0.5, feature_dropout: 0.3}
recipe: {grouped: true, batch_size: 512, lr: 0.00086, decay: 0.993}
trainer: {max_epochs: 500}
