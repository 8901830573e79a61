lr_monitor:
  _target_: lightning.pytorch.callbacks.LearningRateMonitor
  logging_interval: null  # step or epoch; null follows the schedule, which changes at every step
