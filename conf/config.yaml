# Later entries win, and the command line wins over all.
defaults:
  - _self_
  - model: hysae_e
  - dataset: demo
  - recipe: fast
  - trainer: default
  - logger: wandb
  - callbacks: none  # or several, as in callbacks=[early_stopping,lr_monitor]
  - optional per_model: ${recipe}/${model}  # this recipe for this model, on any data
  - optional tuned: ${recipe}/${model}_${dataset}  # and on this dataset; ~tuned leaves it out
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0
out: null  # the run folder, or under -m the sweep's; null makes one under runs/
start_from: null  # a finished run of the same model, whose weights training starts from; new names are added
refit: false  # true chooses on valid, then trains anew on train and valid with those choices, and tests that model
test: true  # false stops after validation, as while choosing settings
rank_relations: false  # also rank the relation of ?(e1, ..., en), which scores every fact under every relation

# On inductive data a step is a task: a support graph, some of whose ids are hidden, and queries.
tasks:
  _target_: kgframework.data.tasks.Tasks
  support: 30  # facts drawn for each entity and each role of the queries
  hidden: [0.3, 0.8]  # each task passes a share of its ids off as unseen, drawn from this range
  dropped: [0.0, 0.5]  # and leaves out a share of its support, since new graphs are often sparser
  every_slot: true  # ask every slot of a query fact; false asks one

names:
  model: ${hydra:runtime.choices.model}
  dataset: ${hydra:runtime.choices.dataset}
  recipe: ${hydra:runtime.choices.recipe}

# A run keeps its own folder and log, so Hydra makes none. Another run.dir or sweep.dir means `out`.
hydra:
  run: {dir: .}
  sweep: {dir: ., subdir: .}
  output_subdir: null
  job: {name: kgf}
