_target_: kgframework.models.baselines.hyconve.HyConvE
dim: 32
dropout: 0.1
penalty: 0.0
