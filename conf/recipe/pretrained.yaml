# No training: the pretrained witness reads the graph as it is. conf/per_model/pretrained has the rest.
defaults:
  - fast
  - _self_
