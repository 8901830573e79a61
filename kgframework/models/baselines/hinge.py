import torch
from torch import Tensor, nn

from kgframework.facts import Query, Schema
from kgframework.kernels import weighted_sum
from kgframework.models.blocks.pairs import BlockNorm, Groups, PairModel, Scorer, uniform_by_width, windows
from kgframework.models.blocks.statements import asked_part, least_qualifier, triple
from kgframework.models.features import lookup_or_features
from kgframework.models.presets import defaults_from
from kgframework.models.tables import Embedded


class HINGE(PairModel):
    """HINGE (Rosso et al., WWW 2020): convolutions over the triple, alone and with each qualifier.

        φ_0 = ReLU(BN([s; r; o] * K))          φ_i = ReLU(BN([s; r; o; a_i; v_i] * K'))          score = A min_i φ_i

    The `filters` of K are 3 × 3 and those of K' are 5 × 3. Convolution is linear, so a candidate's maps are made once
    and added to the query's. The authors also train on facts with a wrong predicate or key.
    """

    @defaults_from("hinge")
    def __init__(self, schema: Schema, dim: int, filters: int, dropout: float) -> None:
        super().__init__(lookup_or_features(schema, entity=dim, role=dim, init=uniform_by_width), dropout)
        self.pair_width = 5 * filters * (dim - 2)
        self.triple_filters, self.pair_filters = (
            nn.Parameter(nn.init.trunc_normal_(torch.empty(rows, 3, filters), std=0.1, a=-0.2, b=0.2))
            for rows in (3, 5)
        )
        self.triple_norm, self.pair_norm = BlockNorm(filters), BlockNorm(filters)
        self.output = nn.Linear(filters * (dim - 2), 1)

    def grouping(self, query: Query) -> tuple[Tensor, Tensor]:
        return asked_part(query), torch.zeros_like(query.relation)

    def scorer(self, query: Embedded, groups: Groups) -> Scorer:
        def maps(rows: Tensor, filters: Tensor) -> Tensor:  # [..., rows, d] -> [..., d - 2, filters]
            return torch.einsum("...rwk,rkf->...wf", windows(rows), filters)

        def with_candidates(candidates: Tensor, filters: Tensor) -> Tensor:  # [U, K, (d - 2) · filters]
            return groups.linear(windows(candidates).flatten(1, 2), filters).view(-1, candidates.shape[1], width)

        arity, stacked, width = query.ids.arity, triple(query), self.output.in_features
        alone = maps(stacked, self.triple_filters)
        scale, shift = self.triple_norm(alone, arity)
        alone = shift.addcmul(alone, scale).flatten(1)
        s, _, o = self.triple_filters * scale
        into_triple = torch.stack([s, o, torch.zeros_like(s)])

        def output(least: Tensor) -> Tensor:
            return weighted_sum(least.relu_(), self.output.weight) + self.output.bias

        if arity == 2:
            of_triple = groups.pairwise(lambda own: output(groups.add(own, alone)))
            return lambda candidates: of_triple(with_candidates(candidates, into_triple))

        pairs = maps(torch.stack([query.role, query.entity], dim=2), self.pair_filters[3:])
        pairs = pairs + maps(stacked, self.pair_filters[:3])[:, None]
        scale, shift = self.pair_norm(pairs, arity)
        moved, fixed = least_qualifier(query, shift.addcmul(pairs, scale).flatten(2))
        s, _, o, _, v = self.pair_filters * scale
        into_pairs = torch.stack([s, o, v])
        # Only a hidden value leaves `fixed` finite, and it does not move the triple: one minimum serves both.
        alone = torch.minimum(alone, fixed)
        lead, into_excess = alone - moved, into_triple - into_pairs

        @groups.pairwise
        def score(own: Tensor, excess: Tensor) -> Tensor:
            return output(groups.add(own, alone) - groups.add(excess, lead).relu_())

        return lambda own: score(with_candidates(own, into_triple), with_candidates(own, into_excess))
