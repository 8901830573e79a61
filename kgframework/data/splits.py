"""Seeded choices among facts. They use integer hashes alone, so they are the same on every machine."""

import torch
from torch import Tensor

from kgframework.facts import Facts
from kgframework.keys import fact_keys
from kgframework.tensors import scramble


def draws(count: int, *seeds: int) -> Tensor:
    """[count] Different random int64 numbers, of either sign, that the seeds fix."""
    state = torch.tensor(0)
    for seed in seeds:
        state = scramble(state + seed)
    return scramble(torch.arange(count) + state)


def shuffled(count: int, *seeds: int) -> Tensor:
    """A permutation of `0 .. count`."""
    return draws(count, *seeds).argsort()


def first_places(ids: Tensor) -> Tensor:
    """Where each distinct id first occurs, ascending."""
    size = int(ids.max()) + 1 if len(ids) else 0
    first = torch.full((size,), len(ids)).scatter_reduce_(0, ids, torch.arange(len(ids)), "amin")
    return first[first < len(ids)].sort().values


def distinct(facts: Facts) -> Facts:
    """The first copy of each fact."""
    first = first_places(fact_keys(facts).unique(return_inverse=True)[1])
    return facts if len(first) == len(facts) else facts[first]


def among(facts: Facts, others: Facts) -> Tensor:
    """[F] Marks the facts that `others` holds too."""
    return torch.isin(fact_keys(facts), fact_keys(others))


def holding(facts: Facts, slots: Tensor) -> Tensor:
    """[F] Marks the facts that have one of the marked slots."""
    return torch.zeros(len(facts), dtype=torch.bool).index_fill_(0, facts.fact[slots], True)


def leans_on(train: Facts, support: Facts, facts: Facts) -> bool:
    """Whether the facts hold an entity that train has and the support lacks, once they are out of the support."""
    supported = support[~among(support, facts)].entity
    return bool((torch.isin(facts.entity, train.entity) & ~torch.isin(facts.entity, supported)).any())


def spare(facts: Facts, seed: int) -> Tensor:
    """Facts that can all be taken out while every entity, relation and role stays in the rest, in random order.

    In a shuffled list, each name keeps the first fact that holds it. Those furthest down the list come first.
    """
    order = shuffled(len(facts), seed)
    mixed = facts[order]
    needed = holding(mixed, torch.cat([first_places(mixed.entity), first_places(mixed.role)]))
    needed[first_places(mixed.relation)] = True
    return order[~needed].flip(0)


def without(facts: Facts, taken: Tensor) -> Facts:
    return facts[torch.ones(len(facts), dtype=torch.bool).index_fill_(0, taken, False)]
