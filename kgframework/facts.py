"""Facts, queries and graphs as plain tensors.

Shapes throughout the package: F facts, S slots, B rows of a batch, n the arity of a block, N entities.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from kgframework.index import Index, lazy
from kgframework.keys import HIDDEN
from kgframework.names import Vocabulary
from kgframework.tensors import Movable, spans

# The kind of a slot. Every fact has one SUBJECT and one OBJECT, at any positions. These and the FURTHER places of a
# tuple have roles that belong to the relation; a QUALIFIER's role is shared between relations.
SUBJECT, OBJECT, FURTHER, QUALIFIER = range(4)

UNSEEN = -1  # stands for the table row of an id that training has not met


@dataclass(frozen=True, eq=False)
class Query(Movable):
    """A block of B facts of one arity n, each with one entity taken out. It holds no trace of the answers."""

    relation: Tensor  # [B]
    role: Tensor  # [B, n]
    kind: Tensor  # [B, n]
    entity: Tensor  # [B, n], HIDDEN at the hidden slot
    hidden_slot: Tensor  # [B]

    def __len__(self) -> int:
        return len(self.relation)

    def __getitem__(self, rows: Tensor | slice) -> Self:
        return replace(self, **{f.name: getattr(self, f.name)[rows] for f in fields(self)})

    @property
    def arity(self) -> int:
        return self.entity.shape[1]

    @cached_property
    def is_hidden(self) -> Tensor:  # [B, n]
        return self.hidden_slot[:, None] == torch.arange(self.arity, device=self.entity.device)

    @cached_property
    def visible_slots(self) -> Tensor:  # [B, n - 1], in order
        slots = torch.arange(self.arity - 1, device=self.entity.device)
        return slots + (slots >= self.hidden_slot[:, None])

    @property
    def asked_role(self) -> Tensor:  # [B]
        return self.role.gather(1, self.hidden_slot[:, None]).squeeze(1)

    def asking_role(self, entity: Tensor) -> Self:
        """The queries that show `entity` [B] in the hidden slot and ask for that slot's role instead.

        Each of a relation's own roles names the relation, so if one is asked, it and all the others are HIDDEN too.
        """
        own = self.kind != QUALIFIER
        own_asked = (own & self.is_hidden).any(1)
        return replace(
            self,
            relation=self.relation.masked_fill(own_asked, HIDDEN),
            role=self.role.masked_fill(self.is_hidden | (own & own_asked[:, None]), HIDDEN),
            entity=torch.where(self.is_hidden, entity[:, None], self.entity),
        )


@dataclass(frozen=True, eq=False)
class Facts(Movable):
    """Facts of any arities, unpadded. Each is a relation and an ordered list of (role, entity) slots.

    The slots of all facts lie end to end, so one slot number in `0 .. S` names a fact and a place in it: a query.
    """

    relation: Tensor  # [F]
    arity: Tensor  # [F]
    role: Tensor  # [S]
    kind: Tensor  # [S]
    entity: Tensor  # [S]

    @classmethod
    def cat(cls, parts: Iterable[Facts]) -> Facts:
        parts = list(parts)
        return cls(*(torch.cat([getattr(part, f.name) for part in parts]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.relation)

    def __getitem__(self, which: Tensor | slice) -> Facts:
        """The facts chosen by indices, a mask or a slice."""
        _, slots = spans(self.start[which], self.arity[which])
        return Facts(self.relation[which], self.arity[which], self.role[slots], self.kind[slots], self.entity[slots])

    @property
    def slots(self) -> int:
        return len(self.entity)

    @cached_property
    def start(self) -> Tensor:
        """[F] The first slot of each fact."""
        return self.arity.cumsum(0) - self.arity

    @cached_property
    def fact(self) -> Tensor:
        """[S] The fact that each slot is part of."""
        return torch.repeat_interleave(self.arity, output_size=self.slots)

    @cached_property
    def position(self) -> Tensor:
        """[S] The place of each slot within its fact, from 0."""
        return torch.arange(self.slots, device=self.entity.device) - self.start[self.fact]

    def query(self, slots: Tensor, arity: int) -> Query:
        """The queries that hide `slots`, all of which lie in facts of this `arity`."""
        fact = self.fact[slots]
        start = self.start[fact]
        block = start[:, None] + torch.arange(arity, device=slots.device)
        entity = self.entity[block].masked_fill_(block == slots[:, None], HIDDEN)
        return Query(self.relation[fact], self.role[block], self.kind[block], entity, slots - start)

    def queries(self, slots: Tensor) -> tuple[list[Query], Tensor]:
        """The queries that hide `slots`, a block per arity, and the slots in the order of the blocks' rows."""
        arity, order = self.arity[self.fact[slots]].sort(stable=True)
        slots = slots[order]
        arities, counts = arity.unique_consecutive(return_counts=True)
        blocks = slots.split(counts.tolist())
        return [self.query(block, n) for block, n in zip(blocks, arities.tolist(), strict=True)], slots


@dataclass(frozen=True, eq=False)
class EmbeddingIds(Movable):
    """For each id of a graph, its row in the tables of a trained model, or UNSEEN."""

    entity: Tensor
    relation: Tensor
    role: Tensor


@dataclass(frozen=True, eq=False)
class Graph(Movable):
    """The facts that a model may read, and the number of ids of each sort (some may occur in no fact)."""

    facts: Facts
    entities: int
    relations: int
    roles: int
    rows: EmbeddingIds | None = None  # set on inductive data; otherwise every id is its own row
    values: Tensor | None = None  # [N] as in `Vocabulary`, if any entity is a number or a date
    table: bool = False  # the facts are a table's rows, so an answer is one of the values of the asked column

    @lazy
    def index(self) -> Index:
        return Index(self.facts, self.entities, self.roles)


@dataclass(frozen=True, eq=False)
class Batch(Movable):
    """One training step: a graph to read, queries, and their T answers. Rows are counted on through the blocks."""

    graph: Graph
    queries: list[Query]
    answer_row: Tensor  # [T], ascending; every row has at least one answer
    answer: Tensor  # [T]
    slots: Tensor | None = None  # [B] where the queries were cut from `graph.facts`, if they are part of it

    @property
    def size(self) -> int:
        return sum(map(len, self.queries))


@dataclass(frozen=True)
class Schema:
    """What a model must know of a dataset to size its parameters. On inductive data the counts are of seen ids."""

    entities: int
    relations: int
    roles: int
    arities: tuple[int, ...]  # ascending, over all splits
    inductive: bool = False


@dataclass(frozen=True, eq=False)
class Split(Movable):
    """Held-out facts, and the graph that a model may read while it is asked about them."""

    graph: Graph
    facts: Facts
    candidates: Tensor | None = None  # [N] marks the entities of an inductive split's own graph; otherwise all count


@dataclass(frozen=True, eq=False)
class Dataset:
    """Three splits over one vocabulary.

    On a fixed graph both held-out splits read `train`. On inductive data `train` spans the seen ids only, and each
    held-out split has a support graph of its own that spans the whole vocabulary.
    """

    vocabulary: Vocabulary
    train: Graph
    valid: Split
    test: Split
    checksum: str = ""
    notes: tuple[str, ...] = ()  # what a reader of the results should know about this data
    benchmark: str | None = None  # set if these are exactly the facts of that benchmark
    refit: bool = False  # valid has joined train, and is now empty

    @property
    def inductive(self) -> bool:
        return self.test.graph.rows is not None

    @cached_property
    def known(self) -> Facts:
        """Every true fact, for filtering. Never input to a model."""
        support = [self.valid.graph.facts, self.test.graph.facts] if self.inductive else []
        return Facts.cat([self.train.facts, *support, self.valid.facts, self.test.facts])

    @cached_property
    def schema(self) -> Schema:
        arities = tuple(self.known.arity.unique().tolist())
        return Schema(self.train.entities, self.train.relations, self.train.roles, arities, self.inductive)
