_target_: kgframework.models.baselines.hinge.HINGE
dim: 32
filters: 4
dropout: 0.1
