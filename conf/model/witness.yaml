_target_: kgframework.models.witness.Witness

# The embeddings. Inductive data gets none, and 0 is the ablation "evidence alone".
embeddings: 4
folds: 8  # each embedding is kept from one of this many parts of train, on which the judge learns
withheld: 0.6  # the share of the epochs after which that happens; in the others, the embeddings see all of train
dim: 128
layers: 1
input_dropout: 0.3
dropout: 0.1

evidence: true  # false is the ablation "embeddings alone"
shortlist: 64  # candidates that are judged for each query
fanout: 16  # links that a walk follows from one entity; 0 leaves only the facts that hold a visible entity
squares: 16  # siblings of a slot, and known answers of a query, that are tried for squares; 0 tries none
trials: 1024  # facts of each role on which the patterns are counted

cases: 30000  # queries that the judge learns from, if train is large enough
rehearsals: 5  # the most thinned copies of train that add cases without an embedding
judge_dim: 64
judge_epochs: 5
