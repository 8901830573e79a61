defaults:
  - ram
  - _self_

_target_: kgframework.models.baselines.poskhg.PosKHG
