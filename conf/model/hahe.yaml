defaults:
  - gran
  - _self_

_target_: kgframework.models.baselines.hahe.HAHE
graph_layers: 2
graph_dropout: 0.1
hyperedges: 2048  # messages pass through about this many of the graph's facts
graph_share: 0.15  # and through at most this share of a fixed graph's
