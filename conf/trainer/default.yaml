# Keywords of Lightning's Trainer. docs/lightning.md lists those that +trainer.KEY=VALUE can add.
accelerator: auto
devices: 1
num_nodes: 1
strategy: auto
max_epochs: 40  # auto is one for each 2,000 slots of train, from 15 to 40
