_target_: kgframework.models.baselines.enhance.EnhancE
dim: 48
filters: 5
stride: 1
dropout: 0.1
