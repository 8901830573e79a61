_target_: kgframework.models.baselines.nalp.TNaLPPlus
dim: 64
filters: 64
hidden: 64
dropout: 0.1
type_dim: 16
type_hidden: 16
pair_negatives: 0.1  # the share of the loss that goes to facts with whole pairs replaced
