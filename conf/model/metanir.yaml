defaults:
  - gran
  - _self_

_target_: kgframework.models.metanir.MetaNIR
dim: 64
layers: 1
feed_forward: 128
graph_dropout: 0.1
overlaps: []  # the counts of walks that metanir_walks adds to the published score

# The paper's ablations are these three at false, false and 0, and tasks.hidden=[0,0].
role_features: true
entity_features: true
graph_layers: 2
