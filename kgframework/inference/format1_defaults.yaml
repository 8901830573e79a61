# The value that each keyword of a model had in format 1 if the stored settings lack it. migrations.py reads this.
# When a model gains a keyword, add it here with the value under which the model works as it did before.
EnhancE: {dim: 200, filters: 5, stride: 2, dropout: 0.2}
GETD: {dim: 25, rank: 40, input_dropout: 0.0, hidden_dropout: 0.0, init: null}
GRAN: {dim: 128, layers: 2, heads: 4, feed_forward: 256, dropout: 0.1, role_share: 0.25, role_smoothing: 0.1}
HAHE: {dim: 128, heads: 4, graph_layers: 2, graph_dropout: 0.1, hyperedges: 2048, graph_share: 0.15, layers: 2,
  feed_forward: 256, dropout: 0.1, role_share: 0.25, role_smoothing: 0.1}
HINGE: {dim: 100, filters: 400, dropout: 0.0}
HSimplE: {dim: 200, dropout: 0.0, init: null}
HyConvE: {dim: 400, dropout: 0.2, penalty: 0.15}
HypE: {dim: 200, filters: 6, stride: 2, input_dropout: 0.0, dropout: 0.0, init: null}
HyperMLN: {rounds: 2, precision: 0.0, threshold: 0.5, temperature: 100.0, relative: false, dim: 200, dropout: 0.0,
  init: null}
HySAE: {dim: 400, kernels: [1], dilations: [1], weights: [1.0], input_dropout: 0.0, feature_dropout: 0.0, hidden_dropout: 0.0,
  positions: true, cube: true, identity_start: false}
InGram: {dim: 32, entity_hidden: 256, relation_hidden: 128, layers: 2, heads: 8, bins: 10, redraw: false}
MTransH: {dim: 100, constrained: true, squared: true, dropout: 0.0, scale: 0.1}
MaKEr: {dim: 32, bases: 4, layers: 2}
MetaNIR: {dim: 64, graph_layers: 2, graph_dropout: 0.1, role_features: true, entity_features: true, overlaps: [
      shown, degree, plays, ever, akin, met, linked, joined, near, far, peers, likes, role_size, query_size],
  layers: 2, heads: 4, feed_forward: 256, dropout: 0.1, role_share: 0.25, role_smoothing: 0.1}
NCP: {dim: 50, dropout: 0.0, init: null}
NTuckER: {dim: null, entries: 10000000, input_dropout: 0.0, hidden_dropout: 0.0, init: null}
NaLP: {dim: 100, filters: 200, hidden: 1000, dropout: 0.0}
NeuInfer: {dim: 100, layers: [200, 100], hidden: 1200, validity: 0.1, biases: [0.0, 0.0], dropout: 0.0}
PosKHG: {dim: 50, parts: 2, bases: 10, role_dropout: 0.0, entity_dropout: 0.0, balanced: false, init: null}
RAE: {hidden: 400, relatedness: 0.1, dim: 100, constrained: true, squared: true, dropout: 0.0, scale: 0.1}
RAM: {dim: 50, parts: 2, bases: 10, role_dropout: 0.0, entity_dropout: 0.0, balanced: false, init: null}
RDMPNN: {dim: 100, filters: 200, encoder_dropout: 0.2, feature_dropout: 0.3, hidden_dropout: 0.1, message_scale: 1.0,
  hide_answers: true}
ReAlE: {dim: 200, window: 2, dropout: 0.0, init: null}
S2S: {dim: 512, blocks: 4, search: 0.5, confidence: 0.0, input_dropout: 0.0, hidden_dropout: 0.0, init: null}
ShrinkE: {dim: 200, dropout: 0.0}
StarE: {dim: 200, graph_layers: 2, layers: 2, heads: 4, hidden: 512, dropout: 0.1, layer_dropout: 0.3, hide_answers: true}
TNaLPPlus: {dim: 100, filters: 200, hidden: 1000, dropout: 0.0, type_dim: 30, type_hidden: 200, pair_negatives: 0.5}
Witness: {embeddings: 2, folds: 12, dim: 128, layers: 1, input_dropout: 0.3, dropout: 0.1, evidence: true, shortlist: 64,
  fanout: 16, trials: 1024, rehearsals: 5, cases: 30000, judge_dim: 64, judge_epochs: 5, withheld: 1.0,
  squares: 0, reach: 0, lookups: 0, pretrained: false, unlinked: false, judge_layers: 0}
