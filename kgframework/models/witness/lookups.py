"""Look-ups: which answers the asked role has had in other facts that share a clue with the query.

A clue is a visible cell ("city is Rome"), the range that a visible number lies in, or a trait of a visible entity
("its subject was born in Rome"). Clues of one class, such as all cities, share a cohesion ρ: the chance that two facts
with the same clue have the same answer. An answer that `count` of the clue's `total` facts have gets the probability
count / (total + α), with α = (1 − ρ) / ρ. So one fact is enough where a column settles another.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from kgframework.facts import Graph
from kgframework.models.witness.anchors import CONTEXT, Anchors
from kgframework.models.witness.order import value_ranges
from kgframework.models.witness.paths import extended
from kgframework.tensors import NONE, Columns, first_places, locate, sample, scramble, spans

CELL, TRAIT = range(2)
SLOTS = 400_000  # that are counted; a larger graph's commonest roles are sampled
TRAITS = 16  # links of the rarest visible entity, and half as many of the next


@dataclass(frozen=True, eq=False)
class Clues(Columns):
    row: Tensor  # [C]
    kind: Tensor  # [C] CELL or TRAIT
    group: Tensor  # [C] a hash of its class
    key: Tensor  # [C]
    fact: Tensor  # [C] that states a trait, or NONE


@dataclass(frozen=True, eq=False)
class Votes(Columns):
    """A row for each clue and answer."""

    row: Tensor
    candidate: Tensor
    kind: Tensor
    count: Tensor
    total: Tensor
    cohesion: Tensor
    facts: Tensor  # [V, 2] one of those that were counted, and the one that states the trait

    @property
    def concentration(self) -> Tensor:
        return 1 / self.cohesion - 1

    @property
    def probability(self) -> Tensor:
        return self.count / (self.total + self.concentration)

    @property
    def strength(self) -> Tensor:
        """On the scale of a path's. Many weak votes must not add up to a sure one."""
        return self.probability * (self.probability + 1 / 8)


def clues(graph: Graph, asked: Anchors, traits: int) -> Clues:
    links = graph.index.links

    def made(row: Tensor, kind: int, group: Tensor, value: Tensor, fact: Tensor | None = None) -> Clues:
        group = scramble(extended(group, asked.role[row]))
        fact = torch.full_like(row, NONE) if fact is None else fact
        return Clues(row, torch.full_like(row, kind), group, scramble(group + value), fact)

    row, entity, role = asked.starts(CONTEXT)
    parts = [made(row, CELL, scramble(role), entity)]
    for bins, (which, range_) in value_ranges(graph, role, entity).items():
        parts.append(made(row[which], CELL, scramble(role[which] - (bins << 32)), range_))
    row, entity, role = asked.starts(2)
    first, size = links.around(entity)
    owner, link = sample(first, size, torch.where(entity == asked.context[row, 0], traits, traits // 2))
    owner, link = owner[other := links.fact[link] != asked.without[row[owner]]], link[other]
    group = extended(scramble(role[owner]), links.type[link])
    found = Clues.cat([*parts, made(row[owner], TRAIT, group, links.target[link], links.fact[link])])
    return found[first_places((found.key + found.row).unique(return_inverse=True)[1])]


class Lookups:
    """The counts of one graph: for each clue its answers, the commonest first."""

    def __init__(self, graph: Graph, traits: int) -> None:
        facts, index, self.traits = graph.facts, graph.index, traits
        rank = index.shuffled.rank
        self.cap = int(rank.kthvalue(SLOTS).values) if len(rank) > SLOTS else len(rank)
        parts, slots = [], []
        for chunk in (rank < self.cap).nonzero().squeeze(1).split(2**15):
            queries, chunk = facts.queries(chunk)
            parts.append(clues(graph, Anchors.of(queries, graph, facts.fact[chunk]), traits))
            slots.append(chunk[parts[-1].row])
        group, slot = torch.cat([part.group for part in parts]), torch.cat(slots)
        self.keys, clue, total = torch.cat([part.key for part in parts]).unique(return_inverse=True, return_counts=True)
        pairs, pair, count = (clue * graph.entities + facts.entity[slot]).unique(
            return_inverse=True, return_counts=True
        )
        owner, example = pairs // graph.entities, torch.zeros_like(pairs).scatter_reduce_(0, pair, slot, "amax")
        order = (owner * 2**32 - count).argsort(stable=True)
        self.example, self.count, self.total = example[order], count[order].float(), total.float()
        self.size = owner.bincount(minlength=len(total))
        self.first = self.size.cumsum(0) - self.size

        # For each fact whose clue others share: the share of those others that have its answer.
        groups, group = torch.empty_like(total).index_put_((clue,), group).unique(return_inverse=True)
        agreed = self.total.new_zeros(len(groups)).index_add_(
            0, group[owner], count * (count - 1) / (total[owner] - 1).clamp_min(1)
        )
        shared = self.total.new_zeros(len(groups)).index_add_(0, group, self.total * (total > 1))
        self.cohesion = ((agreed + 0.3) / (shared + 3))[group]

    def votes(self, graph: Graph, asked: Anchors, known: tuple[Tensor, Tensor], cap: int) -> tuple[Votes, Tensor]:
        """The `cap` commonest answers of each clue, but for `known` ones; and [B, 2] the clues of each kind."""
        facts, found = graph.facts, clues(graph, asked, self.traits)
        place = locate(self.keys, found.key)
        found, place = found[met := (place != NONE).nonzero().squeeze(1)], place[met]
        owner, entry = spans(self.first[place], self.size[place].clamp_max(cap))
        row, slot = found.row[owner], self.example[entry]
        candidate, example = facts.entity[slot], facts.fact[slot]

        counted = (asked.own != NONE) & (graph.index.shuffled.rank[asked.own] < self.cap)
        is_own = counted[row] & (candidate == asked.own_answer(graph)[row])
        dropped = (example == asked.without[row]) & ~is_own
        count = self.count[entry] - (is_own | dropped).float()
        is_known = (
            locate((known[0] * graph.entities + known[1]).sort().values, row * graph.entities + candidate) != NONE
        )
        total = (self.total[place] - counted[found.row].float()).index_add_(
            0, owner, -count * is_known - dropped.float()
        )
        trail = torch.stack([example.where(example != asked.without[row], NONE), found.fact[owner]], dim=1)
        votes = Votes(row, candidate, found.kind[owner], count, total[owner], self.cohesion[place][owner], trail)
        numbers = (found.row * 2 + found.kind)[total > 0].bincount(minlength=2 * len(asked.role)).view(-1, 2)
        return votes[((count > 0) & ~is_known).nonzero().squeeze(1)], numbers
