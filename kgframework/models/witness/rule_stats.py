"""The confidence of each pattern of paths, counted on the graph at hand by leaving one fact out at a time."""

import torch
from torch import Tensor

from kgframework.facts import Graph
from kgframework.index import BUILDING, Index
from kgframework.keys import filled_keys
from kgframework.models.witness.paths import Anchors, Paths, direct, nearby, repeats, walks
from kgframework.tensors import NONE, find, spans

QUERIES_ON_CPU, QUERIES_ON_GPU = 1024, 16384  # counted at once
HASH_BITS = 40


class RuleStats:
    """How often the paths of each pattern were right. A role is counted when it is first asked, on `trials` facts."""

    def __init__(self, graph: Graph, fanout: int, trials: int) -> None:
        self.graph, self.fanout, self.trials, index = graph, fanout, trials, graph.index
        shuffled = index.links.slots
        self.slots = index.part("trial slots", lambda: shuffled[graph.facts.role[shuffled].argsort(stable=True)])
        # By role: ascending keys [P], and their rates [P, 3].
        self.counted: dict[int, tuple[Tensor, Tensor]] = index.part(("rule stats", fanout, trials), dict)

    def rates(self, asked: Anchors, paths: Paths) -> Tensor:
        """[L, 3] Of each path's pattern: the share of its paths that were right, the same by weight, and the share of
        queries in which any was."""
        roles = asked.role.unique().tolist()
        with BUILDING:
            self._count([role for role in roles if role not in self.counted])
        untried = _rates(paths.weight.new_zeros(1, 5))
        last = paths.row.new_full((1,), torch.iinfo(torch.int64).max), untried
        keys, rates = map(torch.cat, zip(*(self.counted[role] for role in roles), last, strict=True))
        key = _keys(asked, paths)
        place = torch.searchsorted(keys, key)
        return rates.index_select(0, place.where(keys[place] == key, len(keys) - 1))

    def _count(self, roles: list[int]) -> None:
        if not roles:
            return
        role = self.slots.new_tensor(roles)
        first, size = self.graph.index.by_role.range(role)
        size = size.clamp_max(self.trials)
        at_once = QUERIES_ON_CPU if role.is_cpu else QUERIES_ON_GPU
        chunk = (size.cumsum(0) // at_once).unique_consecutive(return_counts=True)[1].tolist()
        for some, starts, sizes in zip(role.split(chunk), first.split(chunk), size.split(chunk), strict=True):
            keys, counts = self._tried(self.slots[spans(starts, sizes)[1]])
            parts = find(keys, some << HASH_BITS, 2**HASH_BITS)[1].tolist()
            tables = zip(keys.split(parts), _rates(counts).split(parts), strict=True)
            self.counted.update(zip(some.tolist(), tables, strict=True))

    def _tried(self, slots: Tensor) -> tuple[Tensor, Tensor]:
        """The keys [P] of the patterns that lead anywhere when `slots` are asked for, and their counts [P, 5]."""
        index, facts = self.graph.index, self.graph.facts
        if not len(slots):
            return slots, slots.new_zeros(0, 5).float()
        queries, slots = facts.queries(slots)
        asked = Anchors.of(queries, self.graph, without=facts.fact[slots])
        near = direct(index, asked, nearby(index, asked))
        paths = Paths.cat([repeats(asked), near, walks(index, asked, self.fanout)])
        right = paths.candidate == facts.entity[slots][paths.row]
        # A query's other known answers never compete, so a path to one is neither right nor wrong.
        made = filled_keys(asked.key[paths.row], asked.role[paths.row], paths.candidate)
        counts = right | (index.fact_with(made) == NONE)

        keys, pattern = _keys(asked, paths).unique(return_inverse=True)
        answered = (pattern[right] * len(slots) + paths.row[right]).unique() // len(slots)
        columns = right, counts, right * paths.weight, counts * paths.weight
        sums = [paths.weight.new_zeros(len(keys)).index_add_(0, pattern, column.float()) for column in columns]
        return keys, torch.stack([*sums, torch.bincount(answered, minlength=len(keys)).float()], dim=1)


def _keys(asked: Anchors, paths: Paths) -> Tensor:
    return (asked.role << HASH_BITS)[paths.row] + (paths.pattern >> 64 - HASH_BITS) + 2 ** (HASH_BITS - 1)


def _rates(counts: Tensor) -> Tensor:
    """Smoothed, so that a pattern that was never tried lies above one that always failed."""
    right, tried, right_weight, weight, answered = counts.unbind(1)
    rates = (right + 0.05) / (tried + 3), (right_weight + 0.02) / (weight + 1), (answered + 0.02) / (weight + 1)
    return torch.stack(rates, dim=1).clamp_max(1)


def role_fit(index: Index, role: int) -> Tensor:
    """[N, 4] How often each entity plays `role`, and the mean, highest and lowest of its chances to play it next.

    Each role that an entity plays gives one Good-Turing estimate: of that role's players, how many have k + 1 facts in
    the asked role for each that has k? So a person with no birthplace yet is likely to get one, and never a second.
    """
    counts = index.role_counts
    player = counts.entity
    times = counts.count.new_zeros(index.entities).index_add_(0, player, counts.count * (counts.role == role))
    k = times[player]

    def group(k: Tensor) -> Tensor:
        return counts.role * 3 + k.clamp(0, 2).long()

    gained = k.new_zeros(index.roles * 3).index_add_(0, group(k - 1), k)
    exposed = k.new_zeros(index.roles * 3).index_add_(0, group(k), k.clamp_min(1))
    chance = ((gained + 0.01) / (exposed + 2))[group(k)] * k.clamp_min(1) / (times.sum() + 1)
    pooled = (
        torch.zeros_like(times).scatter_reduce_(0, player, chance, how, include_self=False)
        for how in ("mean", "amax", "amin")
    )
    return torch.stack([times, *pooled], dim=1)
