defaults:
  - m_transh
  - _self_

_target_: kgframework.models.baselines.rae.RAE
hidden: 400
relatedness: 0.1  # the weight of that loss
