_target_: kgframework.models.baselines.ingram.InGram
dim: 32
entity_hidden: 32
relation_hidden: 32
layers: 2
heads: 4
bins: 10
redraw: false  # new noise for each step on a fixed graph too, as on inductive data
