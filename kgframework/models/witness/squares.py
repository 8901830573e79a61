"""Squares: three known facts that differ from a proposed one in two slots, and so have it as their fourth corner.

    cast(Up, Asner, English)    cast(Up, Asner, French)    <- the sibling: the proposed fact with one entity changed
    cast(Up, Nagai, English)    cast(Up, ?, French)        <- the query, which has the known answer Nagai

Tables with a list in several cells are full of squares. On binary facts, counting them is collaborative filtering.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from kgframework.index import Index
from kgframework.keys import filled_keys, opened_keys
from kgframework.models.witness.anchors import Anchors
from kgframework.tensors import NONE, find, sample


@dataclass(frozen=True, eq=False)
class Squares:
    measures: list[Tensor]  # [B, K] each, as `features.SQUARES` names them
    row: Tensor  # [Q] of each closed square
    candidate: Tensor  # [Q]
    facts: Tensor  # [Q, 3]
    share: Tensor  # [Q] among the squares that were tried for its candidate


def squares(index: Index, asked: Anchors, shortlist: Tensor, cap: int) -> Squares:
    """Try each of a candidate's siblings with each known answer of the query, at most `cap` of either for a slot."""
    known, fact_of = index.known, index.facts.fact
    (rows, length), width = shortlist.shape, asked.anchor.shape[1]
    proposed = filled_keys(asked.key[:, None], asked.role[:, None], shortlist)
    opened = opened_keys(proposed[..., None], asked.anchor_role[:, None], asked.anchor[:, None])
    anchored = (asked.anchor != NONE)[:, None]
    first, count = find(known.key, opened)
    stated = index.fact_with(proposed)
    count = count * anchored * ((stated == NONE) | (stated == asked.without[:, None]))[..., None]

    # Each sibling, and the query that it answers with the candidate.
    side, sibling = sample(first.flatten(), count.flatten(), cap)
    kept = fact_of[known.slot[sibling]] != asked.without[side // (length * width)]
    count = count - side[~kept].bincount(minlength=count.numel()).view_as(count)
    side, sibling = side[kept], sibling[kept]
    cell, row = side // width, side // (length * width)
    whole = filled_keys(known.key[sibling], asked.anchor_role[row, side % width], known.answer[sibling])
    like = opened_keys(whole, asked.role[row], shortlist.flatten()[cell])
    like_answers = find(known.key, like)[1].float()

    # Which of the query's own answers does that query have too?
    first, answers = (column[row] for column in find(known.key, asked.key))
    trial, answer = sample(first, answers, cap)
    kept = fact_of[known.slot[answer]] != asked.without[row[trial]]
    trial, answer = trial[kept], answer[kept]
    corner = index.fact_with(filled_keys(like[trial], asked.role[row[trial]], known.answer[answer]))
    found = ((corner != NONE) & (corner != asked.without[row[trial]])).nonzero().squeeze(1)
    closed, tried = trial[found].bincount(minlength=len(row)).float(), trial.bincount(minlength=len(row)).float()
    of_ours = closed / (tried + 0.5)
    of_theirs = (closed / tried.clamp_min(1) * answers / (like_answers - 0.5)).clamp_max(1.5)
    likeness = of_ours * of_theirs

    def pool(values: Tensor, how: str) -> Tensor:
        pooled = values.new_zeros(rows * length).scatter_reduce_(0, cell, values, how, include_self=False)
        return pooled.view(rows, length)

    siblings, anchors = count.log1p(), anchored.sum(2)
    measures = [
        count.sign().sum(2) / anchors,
        siblings.sum(2) / anchors,
        siblings.amax(2),
        siblings.masked_fill(~anchored, torch.inf).amin(2),
        pool(closed, "sum").log1p(),
        pool(tried - closed, "sum").log1p(),
        pool(closed.sign(), "mean"),
        pool(of_ours, "mean"),
        pool(of_ours, "amax"),
        pool(of_theirs, "mean"),
        pool(likeness, "amax").sqrt(),
        pool(20 * likeness * (count.flatten()[side] / max(cap, 1)).clamp_min(1), "sum").log1p(),
        pool(like_answers.log(), "mean"),
        pool(like_answers.log(), "amin"),
    ]
    trial = trial[found]
    facts = torch.stack([fact_of[known.slot[sibling[trial]]], corner[found], fact_of[known.slot[answer[found]]]], dim=1)
    share = 1 / pool(tried, "sum").flatten()[cell[trial]]
    return Squares(measures, row[trial], shortlist.flatten()[cell[trial]], facts, share)
