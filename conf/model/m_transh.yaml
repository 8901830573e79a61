_target_: kgframework.models.baselines.m_transh.MTransH
dim: 200
constrained: false
squared: true
dropout: 0.2
scale: 0.1  # deviation of the first vectors
