_target_: kgframework.models.baselines.shrinke.ShrinkE
dim: 64
dropout: 0.1
