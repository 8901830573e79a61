from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from kgframework.facts import Batch, Schema
from kgframework.models.base import Model
from kgframework.models.blocks.layers import Dropout
from kgframework.models.blocks.positions import initialiser, leading
from kgframework.models.presets import defaults_from
from kgframework.models.tables import Embedded, Lookup, Tables


class MTransH(Model):
    """m-TransH (Wen et al., IJCAI 2016): a weighted sum of entities, projected on the relation's plane, should be −b.

        score = −‖b + Σ_i a_i P e_i‖²          P = I − w wᵀ, ‖w‖ = 1

    `constrained` adds the paper's other conditions: b and a have unit length, and the loss gains
    (Σ a_i)² + 0.001 max(0, (w · b)² − 0.01). Lengths are set when a vector is read, not after each update.
    `squared=False` takes the root of the distance, as later comparisons do. Dropout acts on the visible slots' sum.
    The first vectors are normal with the deviation `scale`, where the authors' are positive and of unit length.
    """

    pair_width = 4

    @defaults_from("m_transh")
    def __init__(
        self, schema: Schema, dim: int, constrained: bool, squared: bool, dropout: float, scale: float
    ) -> None:
        tables = Lookup(schema, entity=dim, relation=2 * dim + schema.arities[-1], init=initialiser((0, scale)))
        nn.init.normal_(tables.relation[:, 2 * dim :])  # small position weights would starve the entities
        super().__init__(tables)
        self.dim, self.constrained, self.squared, self.dropout = dim, constrained, squared, Dropout(dropout)

    def _split(self, relation: Tensor, arity: int) -> tuple[Tensor, Tensor, Tensor]:
        """The normals w [B, d], offsets b [B, d] and position weights a [B, n] in rows of the relation table."""
        normal, offset, weights = relation.tensor_split([self.dim, 2 * self.dim], dim=1)
        weights = leading(weights, arity)
        if self.constrained:
            offset, weights = normalize(offset), normalize(weights)
        return normalize(normal), offset, weights

    def _context(self, query: Embedded) -> tuple[Tensor, Tensor, Tensor]:
        """w, the sum c = b + Σ a_i P e_i over the slots that are filled, and the hidden slot's weight [B, 1]."""
        normal, offset, weights = self._split(query.relation, query.ids.arity)
        total = self.dropout((weights[..., None] * query.entity).sum(1))
        return normal, offset + _projected(total, normal), query.at_hidden(weights)[:, None]

    def _from_distance(self, squared: Tensor) -> Tensor:
        return -squared if self.squared else -squared.clamp_min(1e-6).sqrt()

    def score_each(self, query: Embedded, candidates: Tensor) -> Tensor:
        normal, context, weight = (part[:, None] for part in self._context(query))
        return self._from_distance((context + weight * _projected(candidates, normal)).square().sum(2))

    def score_all(self, query: Embedded, candidates: Tensor) -> Tensor:
        # ‖c + a P e‖² = ‖c‖² + 2 a Pc · e + a² ‖e‖² − (a w · e)². The first three terms are one matrix product.
        normal, context, weight = self._context(query)
        rows = torch.cat([2 * weight * _projected(context, normal), weight.square(), _square(context)], dim=1)
        columns = nn.functional.pad(torch.cat([candidates, _square(candidates)], dim=1), (0, 1), value=1)
        along = (weight * normal) @ candidates.T
        return self._from_distance(torch.addcmul(rows @ columns.T, along, along, value=-1))

    def loss(self, tables: Tables, batch: Batch, recipe_loss: Callable[[Tables, Batch], Tensor]) -> Tensor:
        loss = recipe_loss(tables, batch)
        for query in batch.queries if self.constrained else []:
            normal, offset, weights = self._split(tables.relation.index_select(0, query.relation), query.arity)
            tilt = ((normal * offset).sum(1).square() - 0.01).relu()
            loss = loss + (weights.sum(1).square() + 0.001 * tilt).sum() / batch.size
        return loss


def _projected(vectors: Tensor, normal: Tensor) -> Tensor:
    return vectors - (vectors * normal).sum(-1, keepdim=True) * normal


def _square(vectors: Tensor) -> Tensor:
    return vectors.square().sum(1, keepdim=True)
