defaults:
  - hsimple
  - _self_

_target_: kgframework.models.baselines.hypermln.HyperMLN
rounds: 3
precision: 0.1  # that a rule must reach on the training facts
threshold: 0.9  # the probability at which an inferred fact is trained on
temperature: 1.0
relative: true
