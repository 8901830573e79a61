_target_: kgframework.models.hysae.HySAE
dim: 400
kernels: [3]
dilations: [3]
weights: [1.0]
input_dropout: 0.2
feature_dropout: 0.0
hidden_dropout: 0.3
positions: true  # false is the ablation "w/o Role Semantic"
cube: true  # false is "w/o 3D Architecture"
identity_start: false  # true is our start for the output layer, which pays on large, mostly binary graphs
