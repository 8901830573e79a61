"""Keys that tell equal facts, and equal queries, from different ones.

Two queries are the same if they have the same relation, the same asked role and the same other (role, entity) pairs
in any order. A query is reduced to a 64-bit key that adds up a hash of each pair, so indexing is linear in the slots
whatever the arity. Among 15 million queries, the chance that any two different ones share a key is under 1 in 100,000.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from torch import Tensor

from kgframework.tensors import scramble

if TYPE_CHECKING:
    from kgframework.facts import Facts, Query

HIDDEN = -1  # stands for the id that a query asks for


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


def like_together(facts: Facts, slots: Tensor) -> Tensor:
    """An order of `slots` by arity, role and query. Some models share work between the queries of one role."""
    order = slot_keys(facts)[slots].argsort(stable=True)
    return order[((facts.arity[facts.fact[slots]] << 32) + facts.role[slots])[order].argsort(stable=True)]
