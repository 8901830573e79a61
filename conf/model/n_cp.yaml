_target_: kgframework.models.baselines.n_cp.NCP
dim: 50  # per position
dropout: 0.2
init: [1.0, 0.1]  # mean and deviation of the first vectors; null draws as the authors do
