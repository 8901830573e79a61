_target_: kgframework.models.baselines.nalp.NaLP
dim: 64
filters: 64
hidden: 64
dropout: 0.1
