"""Which entities are known to answer a query.

Two queries are the same if they have the same relation, the same asked role and the same other (role, entity) pairs
in any order. A query is reduced to a 64-bit key that adds up a hash of each pair, so indexing is linear in the slots
whatever the arity. Among 15 million queries, the chance that any two different ones share a key is under 1 in 100,000.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from kgframework.facts import HIDDEN, Facts, Movable, Query, spans


def scramble(x: Tensor) -> Tensor:
    """SplitMix64: a one-to-one map of int64 that spreads each input bit over the output, alike on every machine."""
    x = x + (0x9E3779B97F4A7C15 - 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64), (31, 1)):
        x ^= (x >> shift).bitwise_and_(2 ** (64 - shift) - 1)  # the mask makes the shift unsigned
        x *= factor
    return x


def _pair_hash(role: Tensor, entity: Tensor | int) -> Tensor:
    return scramble(((role + 1) << 32) + entity + 1)  # above every relation id, so the two never hash alike


def fact_keys(facts: Facts) -> Tensor:
    """[F] Equal for facts with the same relation and the same pairs."""
    return scramble(facts.relation).index_add_(0, facts.fact, _pair_hash(facts.role, facts.entity))


def filled_keys(key: Tensor, role: Tensor, answer: Tensor) -> Tensor:
    """The keys of the facts that queries make with an `answer` each, from the queries' `key` and asked `role`."""
    return key - _pair_hash(role, HIDDEN) + _pair_hash(role, answer)


def opened_keys(key: Tensor, role: Tensor, entity: Tensor) -> Tensor:
    """The reverse: the keys of the queries that hide `entity` in `role`, from the `key` of facts that hold it there."""
    return key - _pair_hash(role, entity) + _pair_hash(role, HIDDEN)


def slot_keys(facts: Facts) -> Tensor:
    """[S] The key of the query that hides each slot."""
    return opened_keys(fact_keys(facts)[facts.fact], facts.role, facts.entity)


def query_keys(query: Query) -> Tensor:
    """[B] The same keys, from the queries themselves."""
    return scramble(query.relation) + _pair_hash(query.role, query.entity).sum(1)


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

    def answers(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        """Pairs (index into `keys`, answer), ascending in the first. A fact that is known twice gives two pairs."""
        first = torch.searchsorted(self.key, keys)
        row, found = spans(first, torch.searchsorted(self.key, keys, right=True) - first)
        return row, self.answer[found]
