# wandb sweep examples/wandb_sweep.yaml, then on each machine the `wandb agent` command that it prints.
method: bayes
metric: {name: valid/mrr, goal: maximize}
parameters:  # keys as on the command line
  recipe.lr: {distribution: log_uniform_values, min: 0.0001, max: 0.01}
  model.dim: {values: [100, 200, 400]}
command: ["${env}", kgf, train, model=hysae_e, dataset=demo, test=false, "${args_no_hyphens}"]
