_target_: kgframework.models.baselines.rd_mpnn.RDMPNN
dim: 32
filters: 4
encoder_dropout: 0.2
feature_dropout: 0.0
hidden_dropout: 0.0
message_scale: 0.0001
hide_answers: true  # keep the facts that a step asks about out of the encoder's graph
