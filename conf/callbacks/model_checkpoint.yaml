model_checkpoint:
  _target_: lightning.pytorch.callbacks.ModelCheckpoint
  dirpath: null  # null is checkpoints/monitored in the run folder
  monitor: valid/mrr
  mode: max
  save_top_k: 1
