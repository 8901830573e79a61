"""The best answers to a batch of queries, as tensors."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from kgframework.errors import UserError
from kgframework.facts import HIDDEN, Facts
from kgframework.index import KnownAnswers
from kgframework.keys import query_keys
from kgframework.models.base import Model
from kgframework.models.tables import Tables

GROUP = 64  # columns that `best_columns` passes over together


class Best(NamedTuple):
    """The K best answers to B queries, best first. Where a query has fewer, the last scores are -inf."""

    query: Tensor  # [B] numbers of the facts that were asked
    entity: Tensor  # [B, K]
    score: Tensor  # [B, K]
    known: Tensor  # [B, K]


def best_answers(
    model: Model, tables: Tables, asked: Facts, known: Facts, top: int, candidates: Tensor | None, hide_known: bool
) -> Iterator[Best]:
    """Answer, a chunk at a time, facts that each have one HIDDEN entity. `candidates` [C] are distinct ids."""
    index = KnownAnswers.of(known[torch.isin(known.relation, asked.relation.unique())])
    ids = torch.arange(len(tables.entity), device=asked.entity.device)
    column = torch.full_like(ids, -1)
    ids = ids if candidates is None else candidates
    column[ids] = torch.arange(len(ids), device=ids.device)
    slots = (asked.entity == HIDDEN).nonzero().squeeze(1)
    slots = slots[(asked.arity * len(tables.role) + asked.role[slots]).argsort(stable=True)]  # like queries together
    for chunk in slots.split(model.queries_per_chunk(tables)):
        queries, chunk = asked.queries(chunk)
        scores = model.scores(tables, queries, candidates)
        row, answer = index.answers(torch.cat([query_keys(query) for query in queries]))
        offered = column[answer] >= 0
        cells = row[offered] * len(ids) + column[answer[offered]]
        if hide_known:
            scores = scores.contiguous()
            scores.view(-1)[cells] = -torch.inf
        score, best = best_columns(scores, min(top, len(ids)))
        rows = torch.arange(len(chunk), device=ids.device)
        yield Best(asked.fact[chunk], ids[best], checked(score), torch.isin(rows[:, None] * len(ids) + best, cells))


def best_columns(scores: Tensor, top: int) -> tuple[Tensor, Tensor]:
    """As `scores.topk(top)`, but faster on wide rows: only the `top` groups with the highest maxima are searched."""
    rows, columns = scores.shape
    groups = columns // GROUP
    if groups < 4 * top:
        return scores.topk(top)
    # A group is every `groups`-th column, since a maximum across rows of memory is vectorised.
    leaders = scores[:, : groups * GROUP].unflatten(1, (GROUP, groups)).amax(1).topk(top).indices
    members = leaders[:, :, None] + groups * torch.arange(GROUP, device=scores.device)
    rest = torch.arange(groups * GROUP, columns, device=scores.device).expand(rows, -1)
    searched = torch.cat([members.flatten(1), rest], dim=1)
    best, found = scores.gather(1, searched).topk(top)
    return best, searched.gather(1, found)


def checked(scores: Tensor) -> Tensor:
    if scores.isnan().any():  # topk puts NaN first, so the best scores show any that there is
        raise UserError("The model gives NaN scores. Train it again with a lower recipe.lr.")
    return scores
