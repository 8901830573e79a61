import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, softplus

from kgframework.errors import UserError
from kgframework.facts import Schema
from kgframework.models.blocks.pairs import Groups, PairModel, Scorer
from kgframework.models.blocks.statements import as_object_query, complex_product
from kgframework.models.features import lookup_or_features
from kgframework.models.presets import defaults_from
from kgframework.models.tables import Embedded

START = -2.0  # of δ. A box that holds every entity tells them apart only faintly


class ShrinkE(PairModel):
    """ShrinkE (Xiong et al., ACL 2023): a triple's answers lie in a box, which each qualifier shrinks.

        c = Rot(θ_r) s + t_r          l = c - softplus(δ_r)          u = c + softplus(δ'_r)
        l* = max_i l + σ(A y_i) ⊙ (u - l)          u* = min_i u - σ(A' y_i) ⊙ (u - l)          w = |u* - l*|
        score(e) = b_e - |e - (l* + u*) / 2| / w - (|e - l*| + |e - u*| - w)²

    Norms are L1. A role's vector is [t; θ; δ; δ'], and y_i = [the predicate's vector; t of the key; the value]. Values
    are predicted as `as_object_query` says. The authors' padding shrinks the box too, and we have none. Their bias of
    s shifts a row of scores as a whole and is left out.
    """

    @defaults_from("shrinke")
    def __init__(self, schema: Schema, dim: int, dropout: float) -> None:
        super().__init__(lookup_or_features(schema, entity=dim, role=4 * dim, bias=True), dropout)
        if dim % 2:
            raise UserError(f"model.dim must be even, not {dim}.")
        self.dim, self.pair_width = dim, 3 * dim
        self.of_predicate, self.of_pair = nn.Linear(4 * dim, 2 * dim), nn.Linear(2 * dim, 2 * dim, bias=False)
        # At first a value moves both corners the same way, and far: it places a small box within the large one.
        raising = torch.randn(dim, 2 * dim) * 12 / dim**0.5
        self.of_pair.weight = nn.Parameter(torch.cat([raising, -raising]))
        nn.init.constant_(self.of_predicate.bias, -0.5)

    def scorer(self, query: Embedded, groups: Groups) -> Scorer:
        anchor, predicate, keys, values = as_object_query(query)
        translation, angle, below, above = predicate.chunk(4, dim=1)
        centre = complex_product(anchor, normalize(angle.unflatten(1, (2, -1)), dim=1).flatten(1)) + translation
        low, high = centre - softplus(below + START), centre + softplus(above + START)
        if query.ids.arity > 2:
            logits = self.of_predicate(predicate) + self.of_pair(torch.cat([keys[..., : self.dim], values], 2)).amax(1)
            raised, lowered = logits.float().sigmoid().chunk(2, dim=1)
            low, high = low.lerp(high, raised), high.lerp(low, lowered)
        middle, half = (low + high)[:, None] / 2, (high - low).abs()[:, None] / 2
        width = 2 * half.sum(2) + 1e-6

        @groups.pairwise
        def score(candidates: Tensor) -> Tensor:
            distance = (groups.spread(candidates) - middle).abs()
            return -distance.sum(2) / width - (2 * (distance - half).relu_().sum(2)).square()

        return score
