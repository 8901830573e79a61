"""Tables of vectors, as an encoder hands them to a scorer, and the plainest encoder: a look-up."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from kgframework.errors import UserError
from kgframework.facts import HIDDEN, Graph, Query, Schema


@dataclass(frozen=True, eq=False)
class Embedded:
    """A block of queries with vectors for its ids. A table that the model does without has width 0."""

    ids: Query
    relation: Tensor  # [B, d]
    role: Tensor  # [B, n, d]
    entity: Tensor  # [B, n, d], zero at the hidden slot unless it has been filled

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Tensor | slice) -> Embedded:
        return Embedded(self.ids[rows], self.relation[rows], self.role[rows], self.entity[rows])

    def filled(self, answer: Tensor) -> Embedded:
        """The whole facts, with the vectors `answer` [B, d] in the hidden slots."""
        return replace(self, entity=torch.where(self.ids.is_hidden[..., None], answer[:, None], self.entity))

    def at_hidden(self, per_slot: Tensor) -> Tensor:
        """[B, n, ...] -> [B, ...]: each row's value at its hidden slot."""
        return per_slot[torch.arange(len(self), device=per_slot.device), self.ids.hidden_slot]

    def visible(self, per_slot: Tensor) -> Tensor:
        """[B, n, d] -> [B, n - 1, d]: each row's values at its other slots, in order."""
        return per_slot.gather(1, self.ids.visible_slots[..., None].expand(-1, -1, per_slot.shape[2]))


@dataclass(frozen=True, eq=False)
class Tables:
    """A vector for every id of a graph."""

    entity: Tensor  # [N, d]
    relation: Tensor  # [relations, d]
    role: Tensor  # [roles, d]
    bias: Tensor | None = None  # [N, 1], added to every score of an entity
    sparse: bool = False  # whether reading rows of `entity` and `bias` gives row-sparse gradients

    def entities(self, ids: Tensor | None) -> Tensor:
        """The vectors of `ids`, or of all entities."""
        return self.entity if ids is None else nn.functional.embedding(ids, self.entity, sparse=self.sparse)

    def biases(self, ids: Tensor | None) -> Tensor | None:
        """The biases of `ids`, in their shape, or of all entities."""
        if self.bias is None:
            return None
        return (self.bias if ids is None else nn.functional.embedding(ids, self.bias, sparse=self.sparse)).squeeze(-1)

    def embed(self, queries: list[Query]) -> list[Embedded]:
        # Each table is read once for all blocks, because every read costs a gradient the size of the table.
        def read(lookup: Callable[[Tensor], Tensor], blocks: list[Tensor]) -> list[Tensor]:
            vectors = lookup(torch.cat([ids.flatten() for ids in blocks])).split([ids.numel() for ids in blocks])
            return [part.unflatten(0, ids.shape) for part, ids in zip(vectors, blocks, strict=True)]

        def entities(ids: Tensor) -> Tensor:
            return self.entities(ids.clamp_min(0)) * (ids != HIDDEN)[:, None]

        relation = read(lambda ids: self.relation.index_select(0, ids), [query.relation for query in queries])
        role = read(lambda ids: self.role.index_select(0, ids), [query.role for query in queries])
        entity = read(entities, [query.entity for query in queries])
        return [Embedded(*block) for block in zip(queries, relation, role, entity, strict=True)]


class Lookup(nn.Module):
    """A learned vector per id. `entity`, `relation` and `role` are the widths of the three tables."""

    def __init__(
        self,
        schema: Schema,
        entity: int,
        relation: int = 0,
        role: int = 0,
        bias: bool = False,
        init: Callable[[Tensor], object] = nn.init.xavier_normal_,
    ) -> None:
        super().__init__()
        if schema.inductive:
            raise UserError(
                "This model keeps a vector per name, so it cannot answer about the new entities of an inductive "
                "dataset. Try model=witness or model=metanir_walks."
            )

        def table(rows: int, width: int) -> nn.Parameter:
            weight = nn.Parameter(torch.empty(rows, width), requires_grad=width > 0)
            if width:
                init(weight)
            return weight

        self.entity = table(schema.entities, entity)
        self.relation = table(schema.relations, relation)
        self.role = table(schema.roles, role)
        self.bias = nn.Parameter(torch.zeros(schema.entities, 1)) if bias else None
        self.sparse = False  # training turns this on where it pays

    def forward(self, graph: Graph) -> Tables:
        return Tables(self.entity, self.relation, self.role, self.bias, self.sparse)
