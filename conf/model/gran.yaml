_target_: kgframework.models.baselines.gran.GRAN
dim: 128
layers: 2
heads: 4
feed_forward: 256
dropout: 0.1
role_share: 0.25  # of a step's queries, which are asked for their slot's role as well
role_smoothing: 0.1
