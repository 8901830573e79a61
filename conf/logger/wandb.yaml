name: wandb
mode: online  # falls back to offline without a login or a server, and obeys WANDB_MODE; or offline, disabled
project: ${oc.env:WANDB_PROJECT,kgframework}
entity: null  # a team or user; null is the account's default
group: null  # null gives the jobs of a sweep the sweep's name
tags: []
names: null  # whether names from the data are logged; null logs those of public benchmarks, and never those of your files
samples: null  # test queries in the table of sample predictions; null is 20 if names are logged, or else 0
save_model: false  # true also logs model.pt as an artifact. It holds the names and the known facts
