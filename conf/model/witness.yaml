_target_: kgframework.models.witness.Witness

# The embeddings. Inductive data gets none, and 0 is the ablation "evidence alone".
embeddings: 1
folds: 5  # each embedding is kept from one of this many parts of train, on which the judge learns
withheld: 0.6  # the share of the epochs after which that happens; in the others, the embeddings see all of train
dim: 128
layers: 1
input_dropout: 0.3
dropout: 0.1

evidence: true  # false is the ablation "embeddings alone"
shortlist: 64  # candidates that are judged for each query
fanout: 16  # links that a walk follows from one entity; 0 leaves only the facts that hold a visible entity
squares: 16  # siblings of a slot, and known answers of a query, that are tried for squares; 0 tries none
trials: 400  # facts of each role on which the patterns are counted
reach: 256  # a walk of three or more facts counts if its chance is at least 1 / reach; 0 follows none
lookups: 16  # answers that are read for each clue that other facts share with the query; 0 reads none

# The reranker.
pretrained: true  # it starts from the weights that come with the package, if it has their judge_dim and judge_layers
cases: 12000  # queries that it is fitted on, if train is large enough; 0 leaves it as it is
rehearsals: 5  # the most thinned copies of train that give cases without an embedding
unlinked: false  # true takes as cases only facts whose entities no other fact joins, as FB15k-237's held-out facts are
judge_dim: 96
judge_layers: 1
judge_epochs: 4
