"""The index of a graph. Each part is built when it is first asked for, and then shared by all who read that graph."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import torch
from torch import Tensor

from kgframework.errors import UserError
from kgframework.keys import fact_keys, slot_keys
from kgframework.tensors import NONE, Groups, Movable, Range, find, locate, spans, take

if TYPE_CHECKING:
    from kgframework.facts import Facts

T = TypeVar("T")

MAX_LINKS = 200_000_000  # each takes about 120 bytes while they are sorted
BUILDING = threading.RLock()  # held while a part is built, so that threads which ask together build it once


class lazy(cached_property[T]):
    """A `cached_property` that is built once, even if several threads ask. Reading it afterwards takes no lock."""

    def __get__(self, instance: Any, owner: Any = None) -> T:  # type: ignore[override]
        with BUILDING:
            return super().__get__(instance, owner)


class Index:
    """Get it as `graph.index`. It does not refer to its graph, so both are freed as soon as the graph is dropped."""

    def __init__(self, facts: Facts, entities: int, roles: int) -> None:
        self.facts, self.entities, self.roles = facts, entities, roles
        self._parts: dict[Hashable, Any] = {}

    def part(self, name: Hashable, build: Callable[[], T]) -> T:
        """A part that a model adds, such as its own counts: built once for this graph, and kept under `name`."""
        with BUILDING:
            if name not in self._parts:
                self._parts[name] = build()
            return self._parts[name]

    @lazy
    def degree(self) -> Tensor:
        """[N] The number of slots that each entity fills."""
        return torch.bincount(self.facts.entity, minlength=self.entities)

    @lazy
    def by_entity(self) -> Groups:
        """The slots of each entity."""
        return Groups.of(self.facts.entity, self.entities)

    @lazy
    def by_role(self) -> Groups:
        """The slots of each role."""
        return Groups.of(self.facts.role, self.roles)

    @lazy
    def known(self) -> KnownAnswers:
        return KnownAnswers.of(self.facts)

    @lazy
    def role_counts(self) -> RoleCounts:
        return RoleCounts(self.facts, self.entities)

    @lazy
    def links(self) -> Links:
        return Links(self.facts, self.entities, self.roles)

    @lazy
    def shuffled(self) -> Shuffled:
        slots = self.links.slots[self.facts.role[self.links.slots].argsort(stable=True)]
        rank = spans(torch.zeros_like(self.by_role.count), self.by_role.count)[1]
        return Shuffled(slots, torch.empty_like(slots).index_put_((slots,), rank))

    @lazy
    def _keyed(self) -> tuple[Tensor, Tensor]:
        keys, fact = fact_keys(self.facts).sort()
        return keys, torch.cat([fact, fact.new_full((1,), NONE)])

    def fact_with(self, keys: Tensor) -> Tensor:
        """The facts with these `fact_keys`, or NONE where the graph has none."""
        ordered, fact = self._keyed
        return fact[locate(ordered, keys)]


class Shuffled(NamedTuple):
    """The slots of each role in an order that is as good as random, so that the first ones are a fair sample."""

    slots: Tensor  # [S] in the ranges of `Index.by_role`
    rank: Tensor  # [S] the place of each slot among those of its role


@dataclass(frozen=True, eq=False)
class KnownAnswers(Movable):
    """The answers to every query that some facts hold, sorted by the query's key."""

    key: Tensor  # [S]
    slot: Tensor  # [S] of the facts that were indexed
    answer: Tensor  # [S]

    @classmethod
    def of(cls, facts: Facts) -> Self:
        key, slot = slot_keys(facts).sort(stable=True)
        return cls(key, slot, facts.entity[slot])

    @lazy
    def key_of_slot(self) -> Tensor:
        return torch.empty_like(self.key).index_put_((self.slot,), self.key)

    def answers(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        """Pairs (index into `keys`, answer), ascending in the first. A fact that is known twice gives two pairs."""
        row, found = spans(*find(self.key, keys))
        return row, self.answer[found]


class RoleCounts:
    """How often each entity plays each role: a row for each of the P pairs that occur, by role and then by entity."""

    def __init__(self, facts: Facts, entities: int) -> None:
        self.entities = entities
        self.key, self.of_slot, count = (facts.role * entities + facts.entity).unique(
            return_inverse=True, return_counts=True
        )
        self.role, self.entity, self.count = self.key // entities, self.key % entities, count.float()  # [P] each

    def players(self, role: Tensor) -> Range:
        """The rows of each role."""
        return find(self.key, role * self.entities, self.entities)

    def times(self, role: Tensor, entity: Tensor) -> Tensor:
        """How often each `entity` plays each `role`. The two broadcast."""
        row = locate(self.key, role * self.entities + entity)
        return self.count[row] * (row != NONE)


class Links:
    """The neighbours of each entity. A link leads from one slot of a fact to another, and its type is their two roles.

    Links are sorted by source entity, then type, then a hash of the fact, so a hub's sample is fair and repeatable.
    """

    def __init__(self, facts: Facts, entities: int, roles: int) -> None:
        if (count := int((facts.arity * (facts.arity - 1)).sum())) > MAX_LINKS:
            raise UserError(
                f"These facts hold {count:,} pairs of entities, and at most {MAX_LINKS:,} can be indexed. "
                "Use fewer facts, or leave out some columns with --ignore."
            )
        self.entities, self.roles = entities, roles
        self.slots = fact_keys(facts)[facts.fact].argsort(stable=True)  # in an order that is as good as random
        owner, target = spans(facts.start[facts.fact[self.slots]], facts.arity[facts.fact[self.slots]])
        source = self.slots[owner]
        source, target = source[source != target], target[source != target]

        self.types, kind = (facts.role[source] * roles + facts.role[target]).unique(return_inverse=True)
        self.key, order = (facts.entity[source] * len(self.types) + kind).sort(stable=True)
        source, target = source[order], target[order]
        self.type, self.fact = kind[order], facts.fact[source]
        self.source, self.target = facts.entity[source], facts.entity[target]
        _, group, size = self.key.unique_consecutive(return_inverse=True, return_counts=True)
        self.share = 1 / size[group]  # among the source's links of this type
        self.reverse = self.type_of(self.types % roles, self.types // roles)

        self.count = torch.bincount(self.source, minlength=entities)
        self.first = self.count.cumsum(0) - self.count
        self.pair, order = (self.source * entities + self.target).sort(stable=True)
        self.pair_fact = self.fact[order]

    def type_of(self, source_role: Tensor, target_role: Tensor) -> Tensor:
        """The type of the links between two roles, or NONE if the graph has none."""
        return locate(self.types, source_role * self.roles + target_role)

    def around(self, entity: Tensor) -> Range:
        return take(self.first, entity), take(self.count, entity)

    def of_type(self, entity: Tensor, link_type: Tensor) -> Range:
        first, size = find(self.key, entity * len(self.types) + link_type)
        return first, size * (link_type >= 0)

    def back(self, link: Tensor) -> Range:
        """The links of the reverse type, from each link's target."""
        return self.of_type(take(self.target, link), take(self.reverse, take(self.type, link)))

    def between(self, source: Tensor, target: Tensor) -> Range:
        """Ranges of `pair_fact`: the facts that hold both entities. A negative id is in none."""
        first, size = find(self.pair, source * self.entities + target)
        return first, size * ((source >= 0) & (target >= 0))
