early_stopping:  # beside recipe.patience: whichever comes first stops the run
  _target_: lightning.pytorch.callbacks.EarlyStopping
  monitor: valid/mrr
  mode: max
  patience: 3  # validations
  min_delta: 0.0
