_target_: kgframework.models.baselines.maker.MaKEr
dim: 32
bases: 16
layers: 2
