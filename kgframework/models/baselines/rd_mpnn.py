import logging

import torch
from torch import Tensor, nn

from kgframework.facts import Graph, Query, Schema
from kgframework.kernels import Linear, linear
from kgframework.models.blocks.layers import Dropout
from kgframework.models.blocks.pairs import BlockNorm, Groups, PairModel, Scorer, some_pairs, windows
from kgframework.models.blocks.positions import leading
from kgframework.models.presets import defaults_from
from kgframework.models.tables import Embedded, Lookup, Tables

log = logging.getLogger(__name__)

CACHED = 2**19  # inputs of the dense layer that are made at once in ranking, so that a CPU reads them from its cache


class Encoder(nn.Module):
    """One round of messages, from entities to their facts and back."""

    def __init__(self, schema: Schema, dim: int, dropout: float, message_scale: float) -> None:
        super().__init__()
        self.message_scale = message_scale
        self.tables = Lookup(schema, entity=dim, relation=dim)
        places = schema.arities[-1]
        self.position = nn.Parameter(torch.randn(places, dim))
        self.padding = nn.Parameter(torch.zeros(dim))
        self.gather = nn.Parameter(nn.init.xavier_normal_(torch.empty(places * dim, dim)).view(places, dim, dim))
        self.to_fact, self.to_relation = nn.Linear(dim, dim, bias=False), nn.Linear(dim, dim, bias=False)
        self.to_message = nn.Linear(2 * dim, dim, bias=False)
        self.dropout, self.norm = Dropout(dropout), nn.BatchNorm1d(dim)

    def forward(self, graph: Graph) -> Tables:
        tables, facts = self.tables(graph), graph.facts
        maps = self.position[:, :, None] * self.gather  # [A, d, d]
        position, order = facts.position.sort()
        fact, entity = facts.fact[order], facts.entity[order]
        # Every place is first taken as empty; a slot then adds what its entity has over the padding.
        parts = (tables.entities(entity) - self.padding).split(position.bincount(minlength=len(maps)).tolist())
        filled = torch.cat([part @ weight for part, weight in zip(parts, maps, strict=True)]).float()
        empty = tables.relation.index_select(0, facts.relation) + self.padding @ maps.sum(0)
        states = self.to_fact(empty.index_add(0, fact, filled) / 2).float()

        # W_3 is linear, so it runs once per entity, on the sums.
        inputs = states.index_select(0, fact), self.position.index_select(0, position)
        sums = torch.cat([torch.zeros_like(tables.entity).index_add_(0, entity, part) for part in inputs], dim=1)
        mixed = (self.dropout(self.to_message(sums * self.message_scale)) + self.dropout(tables.entity)) / 2
        return Tables(self.norm(mixed).tanh(), self.to_relation(tables.relation).float(), tables.role)


class RDMPNN(PairModel):
    """RD-MPNN (Zhou et al., TKDD 2023): message passing that knows relations and positions, then a convolution.

        h_f = W_2 (W_1 [e_1 ⊙ p_1; …; e_A ⊙ p_A] + r) / 2          e' = tanh(BN((Σ_{f, i of e} W_3 [h_f; p_i] + e) / 2))
        score = Σ ReLU(BN(D ReLU(BN([W_r r; e'_1 ⊙ p'_1; …; e'_A ⊙ p'_A] * K))))

    An empty place holds a learned vector in h_f and zeros in the image; K has `filters` of size (A + 1) × 3. We take
    p' = tanh(p) without the entities' BN, and leave out a BN on the image, which the next one undoes. The authors'
    encoder reads the very facts that a step asks about, which `hide_answers=False` repeats.

    `message_scale` is a constant factor of W_3. At 1, the sums of a few hubs take up BN's whole range from the first
    step, and all other entities look alike.

    The layer D runs once per query and candidate, and no factorisation avoids that: validate on a sample.
    """

    chunk_floats = 2**25  # ranking cuts each chunk further

    @defaults_from("rd_mpnn")
    def __init__(
        self,
        schema: Schema,
        dim: int,
        filters: int,
        encoder_dropout: float,
        feature_dropout: float,
        hidden_dropout: float,
        message_scale: float,
        hide_answers: bool,
    ) -> None:
        super().__init__(Encoder(schema, dim, encoder_dropout, message_scale))
        self.hide_answers, self.pair_width = hide_answers, 2 * (filters * (dim - 2) + dim)
        self.filters = nn.Parameter(torch.empty(schema.arities[-1] + 1, 3, filters).uniform_(-0.25, 0.25))
        self.dense = Linear(filters * (dim - 2), dim, bias=False)
        self.feature_norm, self.hidden_norm = BlockNorm(filters), BlockNorm(dim)
        self.feature_dropout, self.hidden_dropout = Dropout(feature_dropout), Dropout(hidden_dropout)

    def start_epoch(self, graph: Graph, epoch: int, epochs: int) -> None:
        if epoch == 0:
            cost = 1000 * graph.entities * self.dense.weight.numel() / 1e9
            log.info(f"RD-MPNN runs a dense layer per candidate: {cost:,.1f} billion products per 1,000 test queries.")

    def grouping(self, query: Query) -> tuple[Tensor, Tensor]:
        return query.hidden_slot, torch.zeros_like(query.relation)

    def scorer(self, query: Embedded, groups: Groups) -> Scorer:
        assert isinstance(self.encoder, Encoder)
        arity, position = query.ids.arity, self.encoder.position.tanh()
        image = torch.cat([query.relation[:, None], query.entity * leading(position[None], arity)], dim=1)
        maps = torch.einsum("brwk,rkf->bwf", windows(image), self.filters[: arity + 1])
        scale, shift = self.feature_norm(maps, arity)
        maps, own_filters = shift.addcmul(maps, scale).flatten(1), self.filters[1:] * scale
        own_position = position.index_select(0, groups.pick(query.ids.hidden_slot))[:, None]
        output = (self._in_training if self.training else self._in_ranking)(groups, maps, arity)

        def score(candidates: Tensor) -> Tensor:
            own = groups.linear(windows(candidates * own_position).flatten(1, 2), own_filters)
            return output(own.reshape(len(own), candidates.shape[1], -1))

        return score

    def _in_training(self, groups: Groups, maps: Tensor, arity: int) -> Scorer:
        """From the candidates' maps to the scores. A query's candidates share its dropout masks."""
        feature_mask = self.feature_dropout(torch.ones_like(maps))[:, None]
        hidden_mask = self.hidden_dropout(maps.new_ones(len(maps), 1, self.dense.out_features))

        def output(own: Tensor) -> Tensor:
            features = groups.add(own, maps).relu_()
            hidden = self.dense(features * feature_mask.to(features.dtype)) * hidden_mask
            gain, offset = self.hidden_norm(some_pairs(hidden), arity)
            return offset.addcmul(hidden, gain).relu_().sum(2)

        return output

    def _in_ranking(self, groups: Groups, maps: Tensor, arity: int) -> Scorer:
        """The same in one pass on each side of D. ReLU(a + b) = max(a, −b) + b, and b is the query's alone."""
        gain, offset = self.hidden_norm.running_map(arity)
        weight = self.dense.weight * gain[:, None]
        shift = linear(maps, weight, offset)[:, None]
        floor, hidden_floor, rest = -maps[:, None], -shift, shift.sum(2)

        def output(own: Tensor) -> Tensor:
            return linear(groups.spread(own).maximum(floor), weight).maximum(hidden_floor).sum(2)

        size = max(CACHED * (1 if maps.is_cpu else 256) // maps.numel(), 1)
        return lambda own: torch.cat([output(part) for part in own.split(size, dim=1)], dim=1) + rest
