seed: 0
out: cut/ram
test: true
rank_relations: false
tasks:
  _target_: kgframework.data.tasks.Tasks
  support: 30
  hidden:
  - 0.3
  - 0.8
  dropped:
  - 0.0
  - 0.5
  every_slot: true
names:
  model: ram
  dataset: demo
  recipe: fast
model:
  _target_: kgframework.models.ram.RAM
  dim: 4
  parts: 2
  bases: 10
  role_dropout: 0.2
  entity_dropout: 0.0
  balanced: true
  init:
  - 1.0
  - 0.1
dataset:
  _target_: kgframework.data.demo.demo
  size: 100
  seed: 0
recipe:
  loss: auto
  smoothing: 0.3
  negatives: 4096
  margin: 1.0
  examples: queries
  grouped: false
  batch_size: null
  optimizer: adam
  lr: 0.03
  shared_lr: 1.0
  weight_decay: 0.0
  clip: null
  schedule: one_cycle
  warmup: 0.1
  decay: 1.0
  precision: float32
  validate_every: null
  validation_queries: 10000
  patience: 5
trainer:
  accelerator: cpu
  devices: 1
  num_nodes: 1
  strategy: auto
  max_epochs: 4
logger:
  name: csv
