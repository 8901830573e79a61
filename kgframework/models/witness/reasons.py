"""The known facts behind an answer."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from kgframework.models.witness.evidence import Shortlist
from kgframework.tensors import NONE, Groups, spans

TRIED = 32  # the most facts that are tried for one explanation
TELLING = 0.15  # a path with less than this share of the strongest one's strength is no reason
SLIGHT = 1e-3  # nor is a fact without which the log-odds of the answer fall by less


class Reasons(NamedTuple):
    """Ascending by row, and within a row the strongest first."""

    row: Tensor
    fact: Tensor
    strength: Tensor


def strongest(listed: Shortlist, answer: Tensor, most: int) -> Reasons:
    """Up to `most` facts for each row, from the paths, look-ups and squares that point to its `answer` [B]."""
    ways = [(listed.paths.row, listed.paths.candidate, listed.paths.facts, listed.strength)]
    if (votes := listed.votes) is not None:
        ways.append((votes.row, votes.candidate, votes.facts, votes.strength))
    if (squares := listed.squares) is not None:
        ways.append((squares.row, squares.candidate, squares.facts, squares.share * (1 if votes is None else TELLING)))
    width, parts = max(way[2].shape[1] for way in ways), []
    for row, candidate, trail, strength in ways:
        own = (candidate == answer[row]) & (trail != NONE).any(1)
        parts.append((row[own], pad(trail[own], (0, width - trail.shape[1]), value=NONE), strength[own]))
    row, trail, strength = map(torch.cat, zip(*parts, strict=True))
    stated = trail != NONE
    if votes is not None:
        best = strength.new_zeros(len(answer)).scatter_reduce_(0, row, strength, "amax")
        stated &= (strength >= TELLING * best[row])[:, None]
    way = stated.nonzero()[:, 0]
    cells, cell = ((row[way] << 32) + trail[stated]).unique(return_inverse=True)
    total, order = strength.new_zeros(len(cells)).index_add_(0, cell, strength[way]).sort(descending=True, stable=True)
    rows = Groups.of(cells[order] >> 32, len(answer))
    row, place = spans(rows.start, rows.count.clamp_max(most))
    return Reasons(row, cells[order[rows.members[place]]] % 2**32, total[rows.members[place]])


def by_removal(
    reasons: Reasons, without_each: Callable[[Tensor], Tensor], without_all: Callable[[Tensor], Tensor]
) -> list[tuple[int, float]]:
    """The facts of one row without which its answer would score lower, each with its share of those falls.

    The two functions give the answer's log-odds without each of some facts, and without all of them at once.
    """
    facts = reasons.fact
    odds = without_each(pad(facts, (1, 0), value=NONE))
    fall = (odds[0] - odds[1:]) * (odds[0] - odds[1:] > SLIGHT)
    if len(facts) and not fall.any():  # facts that all say the same are missed only together
        fall = reasons.strength * (odds[0] - without_all(facts) > SLIGHT)
    order = fall.argsort(descending=True, stable=True)[: int(fall.count_nonzero())]
    return list(zip(facts[order].tolist(), (fall[order] / fall.sum()).tolist(), strict=True))
