seed: 0
out: run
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
  model: frequency
  dataset: files
  recipe: fast
model:
  _target_: kgframework.models.frequency.Frequency
dataset:
  _target_: kgframework.data.load.files
  path: prizes.csv
  format: null
  valid: 0.1
  test: 0.1
  seed: 0
  labels: null
recipe:
  loss: auto
  smoothing: 0.0
  negatives: 4096
  margin: 1.0
  examples: queries
  grouped: false
  batch_size: null
  optimizer: adam
  lr: 0.003
  shared_lr: 1.0
  weight_decay: 0.0
  clip: null
  schedule: one_cycle
  warmup: 0.1
  decay: 1.0
  precision: auto
  validate_every: null
  validation_queries: 10000
  patience: 5
trainer:
  accelerator: auto
  devices: 1
  num_nodes: 1
  strategy: auto
  max_epochs: 40
logger:
  name: csv
