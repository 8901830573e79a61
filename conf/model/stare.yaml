_target_: kgframework.models.baselines.stare.StarE
dim: 64
graph_layers: 1
layers: 1  # of the transformer
heads: 4
hidden: 128
dropout: 0.1
layer_dropout: 0.2
hide_answers: true  # keep the facts that a step asks about out of the encoder's graph
