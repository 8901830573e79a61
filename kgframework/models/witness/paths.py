"""The paths along known facts from a query to a candidate.

A path's pattern is a hash of the roles along it. It names no entity, so it means the same all over a graph.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from kgframework.index import Index
from kgframework.models.witness.anchors import ANCHORS, Anchors
from kgframework.tensors import Columns, Range, sample, scramble, spans, take

# The kinds of path. With a visible entity e and a candidate c:
#   REPEAT       c is e itself
#   PARALLEL     one fact holds e and c in the query's own roles; in PARALLELS, it shares several entities with it
#   CROSS        one fact holds e and c in other roles; CROSSES likewise
#   CHAIN        one fact joins e to some m, and another m to c
#   LIKE_ASKER   an entity that shares a neighbour with e has c as its answer
#   LIKE_ANSWER  c shares a neighbour with an answer that e has
#   LONG         a likely random walk of three facts leads from e to c; LONG + 1 has four, and LONG + 2 more
#   TIMED        as PARALLEL, by a fact that is near in time; TIMED + 1 is as CROSS
#   OFFSET       c is as far from the value e as such answers often are
REPEAT, PARALLEL, PARALLELS, CROSS, CROSSES, CHAIN, LIKE_ASKER, LIKE_ANSWER, LONG = range(9)
TIMED, OFFSET = LONG + 3, LONG + 5
KINDS = OFFSET + 1

WALKERS = 3  # the rarest visible entities start walks
LONGEST = 6


@dataclass(frozen=True, eq=False)
class Paths(Columns):
    row: Tensor  # [L]
    candidate: Tensor  # [L]
    kind: Tensor  # [L]
    pattern: Tensor  # [L]
    weight: Tensor  # [L] the chance that a random walk along the pattern takes this way
    facts: Tensor  # [L, T] those on the way, latest first, padded with NONE

    def marked(self, kind: int) -> Paths:
        return replace(self, kind=torch.full_like(self.kind, kind), pattern=extended(self.pattern, kind))


def extended(pattern: Tensor, part: Tensor | int) -> Tensor:
    return (pattern + part + 1) * 0x2545F4914F6CDD1D


def _after(fact: Tensor, trail: Tensor, owner: Tensor) -> Tensor:
    """The rows `owner` of `trail`, each with one more fact."""
    return fact[:, None] if trail.shape[1] == 1 else torch.cat([fact[:, None], take(trail[:, :-1], owner)], dim=1)


def repeats(asked: Anchors, most: int = ANCHORS) -> Paths:
    row, entity, role = asked.starts(most)
    kind, weight = torch.full_like(row, REPEAT), torch.ones_like(row).float()
    return Paths(row, entity, kind, scramble(role), weight, asked.trail[row])


def nearby(index: Index, asked: Anchors, cap: int) -> Tensor:
    """Facts that hold an anchor or two, at most `cap` for each, as row · F + fact."""
    links, (row, entity, _) = index.links, asked.starts(ANCHORS)
    owner, link = sample(*links.around(entity), cap)
    width = asked.anchor.shape[1]
    one, other = torch.triu_indices(width, width, offset=1, device=row.device)
    pairs = joining(index, links.between(asked.anchor[:, one], asked.anchor[:, other]), cap)
    return torch.cat([row[owner] * len(index.facts) + links.fact[link], pairs])


def joining(index: Index, between: Range, cap: int) -> Tensor:
    """The facts of ranges [B, ...] from `Links.between`, at most `cap` for each, as row · F + fact."""
    first, size = between
    owner, link = sample(first.flatten(), size.flatten(), cap)
    return owner // max(first[0].numel(), 1) * len(index.facts) + index.links.pair_fact[link]


def direct(index: Index, asked: Anchors, found: Tensor, long: int | None = None) -> Paths:
    """Each fact `found` proposes its other entities. The pattern says which of its roles meet which of the query's.

    Of facts with more than `ANCHORS` entities, a query reads only as many as have `long` slots together.
    """
    facts, counts = index.facts, index.role_counts
    found = found.unique()
    row, fact = found // len(facts), found % len(facts)
    kept = fact != asked.without[row]
    if long is not None:
        slots = facts.arity[fact] * (facts.arity[fact] > ANCHORS)
        before = slots.cumsum(0) - slots
        kept &= (slots == 0) | (before - before[torch.searchsorted(row, row)] < long)
    row, fact = row[kept], fact[kept]
    owner, slot = spans(facts.start[fact], facts.arity[fact])
    met, place = (take(facts.entity, slot)[:, None] == take(asked.anchor[row], owner)).nonzero().unbind(1)
    of, theirs = owner[met], facts.role[slot[met]]
    ours = asked.anchor_role[row[of], place]

    pattern = torch.zeros_like(row).index_add_(0, of, scramble((ours << 32) + theirs))
    aligned = torch.zeros_like(row).index_add_(0, of, (ours == theirs).long())
    weight = torch.zeros_like(row).float().scatter_reduce_(0, of, 1 / counts.count[counts.of_slot[slot[met]]], "amax")
    shared = torch.bincount(of, minlength=len(row))

    free = torch.ones_like(slot).index_fill_(0, met, 0).nonzero().squeeze(1)
    owner, slot = take(owner, free), take(slot, free)
    row, role, aligned = take(row, owner), take(facts.role, slot), take(aligned, owner)
    parallel = (role == take(asked.role, row)) & (aligned > 0)
    kind = torch.where(parallel, PARALLEL + (aligned > 1), CROSS + (take(shared, owner) > 1))
    pattern, trail = extended(take(pattern, owner), role), _after(take(fact, owner), asked.trail, row)
    return Paths(row, take(facts.entity, slot), kind, pattern, take(weight, owner), trail)


def _step(index: Index, asked: Anchors, walk: Paths, ways: Range, cap: int) -> tuple[Paths, Tensor, Tensor]:
    """The walks that follow at most `cap` of their `ways`, each one's last link, and the walk that it came from."""
    links = index.links
    owner, link = sample(*ways, cap)
    fact, last, without = take(links.fact, link), walk.facts[:, 0], take(asked.without, walk.row)
    onward = ((fact != take(last, owner)) & (fact != take(without, owner))).nonzero().squeeze(1)
    owner, link, fact = take(owner, onward), take(link, onward), take(fact, onward)
    weight = take(walk.weight * (ways[1] / max(cap, 1)).clamp_min(1), owner) * take(links.share, link)
    pattern, trail = extended(take(walk.pattern, owner), take(links.type, link)), _after(fact, walk.facts, owner)
    return (
        Paths(take(walk.row, owner), take(links.target, link), take(walk.kind, owner), pattern, weight, trail),
        link,
        owner,
    )


def walks(index: Index, asked: Anchors, cap: int) -> Paths:
    """The paths that cross two or three facts. A step follows at most `cap` links, and with 0 there are none."""
    links = index.links

    def anywhere(walk: Paths, cap: int) -> tuple[Paths, Tensor, Tensor]:
        return _step(index, asked, walk, links.around(walk.candidate), cap)

    def back(walk: Paths, link: Tensor, cap: int) -> tuple[Paths, Tensor]:
        """To the other entities that have such a link to the same neighbour."""
        alike, _, owner = _step(index, asked, walk, links.back(link), cap)
        other = (alike.candidate != take(take(links.source, link), owner)).nonzero().squeeze(1)
        return alike[other], take(owner, other)

    start = repeats(asked, WALKERS)
    answering = links.type_of(asked.starts(WALKERS)[2], asked.role[start.row])

    near, link, origin = anywhere(start, cap)
    chain, *_ = anywhere(near, cap)
    alike, owner = back(near, link, cap // 2)
    like_asker, *_ = _step(
        index, asked, alike, links.of_type(alike.candidate, take(answering[origin], owner)), cap // 4
    )
    answers, *_ = _step(index, asked, start, links.of_type(start.candidate, answering), cap // 2)
    like_answer, _ = back(*anywhere(answers, cap // 2)[:2], cap // 2)
    return Paths.cat([chain.marked(CHAIN), like_asker.marked(LIKE_ASKER), like_answer.marked(LIKE_ANSWER)])


def long_walks(index: Index, asked: Anchors, reach: int) -> Paths:
    """All walks of three or more facts that a random walker takes with a chance of at least 1 / `reach`.

    That chance is their weight, so the weights add up to a diffusion. There are at most `reach` walks of each length:
    many and long ones in a sparse graph, and none through a hub.
    """
    links, walk, found = index.links, repeats(asked, 1), []
    first = before = walk.candidate
    for length in range(1, LONGEST + 1):
        start, ways = links.around(walk.candidate)
        chance = walk.weight / (ways - int(length > 1)).clamp_min(1)
        here, ways = walk.candidate, ways * (chance * reach >= 1)
        walk, _, owner = _step(index, asked, walk, (start, ways), reach + 1)
        returns = (walk.candidate == take(before, owner)) | (walk.candidate == take(first, walk.row))
        onward = (~returns).nonzero().squeeze(1)
        walk, before = replace(walk, weight=take(chance, owner))[onward], take(here, take(owner, onward))
        if length >= 3:
            found.append(walk.marked(LONG + min(length - 3, 2)))
    return Paths.cat(found)
