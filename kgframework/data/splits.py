"""Seeded choices among facts. They use integer hashes alone, so they are the same on every machine."""

import torch
from torch import Tensor

from kgframework.facts import OBJECT, Facts
from kgframework.keys import fact_keys
from kgframework.names import Names, Vocabulary
from kgframework.tensors import first_places, join, scramble


def draws(count: int, *seeds: int) -> Tensor:
    """[count] Different random int64 numbers, of either sign, that the seeds fix."""
    state = torch.tensor(0)
    for seed in seeds:
        state = scramble(state + seed)
    return scramble(torch.arange(count) + state)


def shuffled(count: int, *seeds: int) -> Tensor:
    """A permutation of `0 .. count`."""
    return draws(count, *seeds).argsort()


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


def fair_split(
    vocabulary: Vocabulary, facts: Facts, valid: float, test: float, seed: int
) -> tuple[Facts, Facts, Facts]:
    """Train, valid and test, without repeats. They depend on the set of facts alone, not on its order.

    A fact stays with its mirrors, and each arity gives up the same share, as far as train then keeps every name.
    """
    relation, role, entity = map(_ranks, (vocabulary.relations, vocabulary.roles, vocabulary.entities))
    by_name = Facts(relation[facts.relation], facts.arity, role[facts.role], facts.kind, entity[facts.entity])
    own, group = fact_keys(by_name), scramble(_mirror_keys(by_name) + draws(1, seed)) >> 24
    del by_name
    order = torch.from_numpy(((group << 24) + (own & 2**24 - 1)).numpy().argsort())  # at random, with mirrors together
    order = order[_starts(own[order])]
    group, arities = _starts(group[order]).cumsum(0) - 1, facts.arity[order]

    # Each name keeps the first fact that holds it. Measurements that seldom repeat need none.
    place = torch.full_like(facts.arity, len(order)).index_copy_(0, order, torch.arange(len(order)))
    needed, of_slot = torch.zeros(len(order) + 1, dtype=torch.bool), place[facts.fact]

    def first(ids: Tensor, places: Tensor) -> Tensor:
        return torch.full((int(ids.max()) + 1,), len(order)).scatter_reduce_(0, ids, places, "amin")

    keeps = (first(facts.entity, of_slot)[facts.entity] == of_slot) & (of_slot < len(order))
    if vocabulary.values is not None:
        scattered = 2 * facts.role[keeps].bincount(minlength=len(role)) > facts.role.bincount(minlength=len(role))
        keeps &= vocabulary.values.isnan()[facts.entity] | ~scattered[facts.role]
    needed[torch.cat([of_slot[keeps], first(facts.role, of_slot), first(facts.relation, place)])] = True
    free = (group[needed[:-1]].bincount(minlength=len(order))[group] == 0).nonzero().squeeze(1).flip(0)
    free = free[arities[free].to(torch.int16).argsort(stable=True)]

    arity, count = arities[free], arities.bincount()
    quota = (count.cumsum(0).double() * (valid + test)).round().diff(prepend=torch.zeros(1))
    place = torch.arange(len(free)) - torch.searchsorted(arity, arity)
    starts = _starts(group[free])
    held = free[place[starts][starts.cumsum(0) - 1] < quota[arity].clamp_min(2 * (count[arity] == count.max()))]
    turn = _starts(group[held]).cumsum(0).double()
    to_test = (turn * test / (valid + test) + 0.5).floor() > ((turn - 1) * test / (valid + test) + 0.5).floor()
    if test and len(held) and (to_test.all() or not to_test.any()):
        to_test = turn == 1
    train = order[torch.ones_like(order, dtype=torch.bool).index_fill_(0, held, False)]
    return facts[train], facts[order[held[~to_test]]], facts[order[held[to_test]]]


def _ranks(names: Names) -> Tensor:
    order = torch.tensor(sorted(range(len(names)), key=names[:].__getitem__), dtype=torch.long)
    return torch.empty_like(order).index_copy_(0, order, torch.arange(len(order)))


def _starts(values: Tensor) -> Tensor:
    """Marks the first of each run of equal values."""
    return values.diff(prepend=values[:1] - 1) != 0


def _mirror_keys(facts: Facts) -> Tensor:
    """[F] Equal for facts that hold the same entities in other places, under one relation or under two inverse ones."""
    movable = (facts.kind <= OBJECT) | (facts.arity <= 4)[facts.fact]
    place = (facts.role + 1).masked_fill_(movable, 0)
    key = torch.zeros_like(facts.relation).index_add_(0, facts.fact, scramble((place << 32) + facts.entity))

    # Two relations are inverse if most facts of one of them come again under the other, the other way round.
    relations, ends = int(facts.relation.max()) + 1, facts.entity[facts.kind <= OBJECT].view(-1, 2)
    sample = (key % (len(facts) // 200_000 + 1) == 0).nonzero().squeeze(1)
    forward, relation = (ends[sample, 0] < ends[sample, 1]), facts.relation[sample]
    one, other = join(key[sample] + forward, key[sample] + ~forward)
    pair, times = (relation[one] * relations + relation[other]).unique(return_counts=True)
    sizes = relation.bincount(minlength=relations)
    one, other = pair // relations, pair % relations
    inverse = 2 * times > torch.minimum(sizes[one], sizes[other])
    inverse &= 4 * times > torch.maximum(sizes[one], sizes[other])
    family = torch.arange(relations).scatter_reduce_(0, one[inverse], other[inverse], "amin")
    return key + scramble(~family[family][facts.relation])
