"""The paths along known facts from a query to a candidate.

A path's pattern is a hash of the roles along its way. It names no entity, so it means the same all over a graph.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from kgframework.facts import Graph, Query
from kgframework.index import Index
from kgframework.keys import query_keys
from kgframework.tensors import NONE, Range, sample, scramble, spans

# The kinds of path. With a visible entity e and a candidate c:
#   REPEAT      c is e itself
#   PARALLEL    one fact holds e and c in the query's own roles; in PARALLELS, it shares several entities with it
#   CROSS       one fact holds e and c in other roles; CROSSES likewise
#   CHAIN       one fact joins e to some m, and another m to c
#   LIKE_ASKER  an entity that shares a neighbour with e has c as its answer
#   LIKE_ANSWER c shares a neighbour with an answer that e has
REPEAT, PARALLEL, PARALLELS, CROSS, CROSSES, CHAIN, LIKE_ASKER, LIKE_ANSWER = range(8)

ANCHORS, WALKERS = 6, 3  # the rarest visible entities are matched against facts, and the very rarest start walks
NEARBY = 32


class Columns:
    """Gives a dataclass of tensors with a common first dimension the means to pick and join rows."""

    def __getitem__(self, rows: Tensor) -> Self:
        return type(self)(*(column.index_select(0, rows) for column in vars(self).values()))

    @classmethod
    def cat(cls, parts: list[Self]) -> Self:
        return cls(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass(frozen=True, eq=False)
class Anchors(Columns):
    """Queries of any arities, reduced to their anchors: the visible entities, rarest first."""

    role: Tensor  # [B]
    key: Tensor  # [B]
    visible: Tensor  # [B] the number of visible entities
    anchor: Tensor  # [B, A], padded with NONE
    anchor_role: Tensor  # [B, A]
    without: Tensor  # [B] a fact that gives no path, such as the one that the query was cut from, or NONE

    @classmethod
    def of(cls, queries: list[Query], graph: Graph, without: Tensor | None = None) -> Anchors:
        width = min(max(query.arity for query in queries) - 1, ANCHORS)

        def block(query: Query) -> Anchors:
            entity, role = query.entity.gather(1, query.visible_slots), query.role.gather(1, query.visible_slots)
            order = graph.index.degree[entity].argsort(dim=1, stable=True)[:, :width]
            anchors = (pad(ids.gather(1, order), (0, width - order.shape[1]), value=NONE) for ids in (entity, role))
            visible, none = torch.full_like(query.relation, query.arity - 1), torch.full_like(query.relation, NONE)
            return cls(query.asked_role, query_keys(query), visible, next(anchors), next(anchors), none)

        asked = cls.cat([block(query) for query in queries])
        return asked if without is None else replace(asked, without=without)

    def starts(self, most: int) -> tuple[Tensor, Tensor, Tensor]:
        """The row, entity and role of each of the first `most` anchors."""
        row, place = (self.anchor[:, :most] != NONE).nonzero().unbind(1)
        return row, self.anchor[row, place], self.anchor_role[row, place]


@dataclass(frozen=True, eq=False)
class Paths(Columns):
    row: Tensor  # [L]
    candidate: Tensor  # [L]
    kind: Tensor  # [L]
    pattern: Tensor  # [L]
    weight: Tensor  # [L] the chance that a random walk along the pattern takes this way
    facts: Tensor  # [L, 3] those on the way, latest first, padded with NONE


def _extended(pattern: Tensor, part: Tensor | int) -> Tensor:
    return (pattern + part + 1) * 0x2545F4914F6CDD1D


def repeats(asked: Anchors) -> Paths:
    row, entity, role = asked.starts(ANCHORS)
    facts = row.new_full((len(row), 3), NONE)
    return Paths(row, entity, torch.full_like(row, REPEAT), scramble(role), torch.ones_like(row).float(), facts)


def nearby(index: Index, asked: Anchors) -> Tensor:
    """Facts that hold an anchor or two, at most NEARBY for each, as row · F + fact."""
    links = index.links
    row, entity, _ = asked.starts(ANCHORS)
    owner, link = sample(*links.around(entity), NEARBY)
    width = asked.anchor.shape[1]
    one, other = torch.triu_indices(width, width, offset=1, device=row.device)
    pairs = joining(index, links.between(asked.anchor[:, one], asked.anchor[:, other]), NEARBY)
    return torch.cat([row[owner] * len(index.facts) + links.fact[link], pairs])


def joining(index: Index, between: Range, cap: int) -> Tensor:
    """The facts of ranges [B, ...] from `Links.between`, at most `cap` for each, as row · F + fact."""
    first, size = between
    owner, link = sample(first.flatten(), size.flatten(), cap)
    return owner // max(first[0].numel(), 1) * len(index.facts) + index.links.pair_fact[link]


def direct(index: Index, asked: Anchors, found: Tensor) -> Paths:
    """Each fact `found` proposes its other entities. The pattern says which of its roles meet which of the query's."""
    facts, counts = index.facts, index.role_counts
    found = found.unique()
    row, fact = found // len(facts), found % len(facts)
    row, fact = row[other := fact != asked.without[row]], fact[other]
    owner, slot = spans(facts.start[fact], facts.arity[fact])
    met, place = (facts.entity[slot, None] == asked.anchor[row[owner]]).nonzero().unbind(1)
    of, theirs = owner[met], facts.role[slot[met]]
    ours = asked.anchor_role[row[of], place]

    pattern = torch.zeros_like(row).index_add_(0, of, scramble((ours << 32) + theirs))
    aligned = torch.zeros_like(row).index_add_(0, of, (ours == theirs).long())
    weight = torch.zeros_like(row).float().scatter_reduce_(0, of, 1 / counts.count[counts.of_slot[slot[met]]], "amax")
    shared = torch.bincount(of, minlength=len(row))

    free = torch.ones_like(slot).index_fill_(0, met, 0).nonzero().squeeze(1)
    owner, slot = owner[free], slot[free]
    row, role, aligned = row[owner], facts.role[slot], aligned[owner]
    parallel = (role == asked.role[row]) & (aligned > 0)
    kind = torch.where(parallel, PARALLEL + (aligned > 1), CROSS + (shared[owner] > 1))
    trail = pad(fact[owner, None], (0, 2), value=NONE)
    return Paths(row, facts.entity[slot], kind, _extended(pattern[owner], role), weight[owner], trail)


def walks(index: Index, asked: Anchors, cap: int) -> Paths:
    """The paths that cross two or three facts. A step follows at most `cap` links, and with 0 there are none."""
    links = index.links

    def step(walk: Paths, ways: Range, cap: int) -> tuple[Paths, Tensor, Tensor]:
        """The longer walks, each one's last link, and the walk that it came from."""
        owner, link = sample(*ways, cap)
        fact = links.fact[link]
        onward = ((fact != walk.facts[:, 0][owner]) & (fact != asked.without[walk.row][owner])).nonzero().squeeze(1)
        owner, link, fact = owner[onward], link[onward], fact[onward]
        weight = (walk.weight * (ways[1] / max(cap, 1)).clamp_min(1))[owner] * links.share[link]
        pattern = _extended(walk.pattern[owner], links.type[link])
        facts = torch.cat([fact[:, None], walk.facts[:, :2].index_select(0, owner)], dim=1)
        return Paths(walk.row[owner], links.target[link], walk.kind[owner], pattern, weight, facts), link, owner

    def anywhere(walk: Paths, cap: int) -> tuple[Paths, Tensor, Tensor]:
        return step(walk, links.around(walk.candidate), cap)

    def back(walk: Paths, link: Tensor, cap: int) -> tuple[Paths, Tensor]:
        """To the other entities that have such a link to the same neighbour."""
        alike, _, owner = step(walk, links.back(link), cap)
        other = (alike.candidate != links.source[link][owner]).nonzero().squeeze(1)
        return alike[other], owner[other]

    def marked(walk: Paths, kind: int) -> Paths:
        return replace(walk, kind=torch.full_like(walk.kind, kind), pattern=_extended(walk.pattern, kind))

    _, _, role = asked.starts(WALKERS)
    start = repeats(replace(asked, anchor=asked.anchor[:, :WALKERS]))
    answering = links.type_of(role, asked.role[start.row])

    near, link, origin = anywhere(start, cap)
    chain, *_ = anywhere(near, cap)
    alike, owner = back(near, link, cap // 2)
    like_asker, *_ = step(alike, links.of_type(alike.candidate, answering[origin[owner]]), cap // 4)
    answers, *_ = step(start, links.of_type(start.candidate, answering), cap // 2)
    like_answer, _ = back(*anywhere(answers, cap // 2)[:2], cap // 2)
    return Paths.cat([marked(chain, CHAIN), marked(like_asker, LIKE_ASKER), marked(like_answer, LIKE_ANSWER)])
