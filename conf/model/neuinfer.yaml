_target_: kgframework.models.baselines.neuinfer.NeuInfer
dim: 64
layers: [64]  # the widths of the triple's network
hidden: 64
validity: 0.1  # the triple's share in the probability of a longer fact
biases: [-15.0, -10.0]  # at the start, of validity and of compatibility
dropout: 0.1
