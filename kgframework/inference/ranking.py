"""The best answers to a batch of queries, as tensors."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from kgframework.errors import UserError
from kgframework.facts import HIDDEN, Facts
from kgframework.index import Index
from kgframework.keys import filled_keys, query_keys
from kgframework.tensors import NONE, join

if TYPE_CHECKING:
    from kgframework.inference.predictor import Predictor

GROUP = 64  # columns that `best_columns` passes over together


class Best(NamedTuple):
    """The K best answers to B queries, best first. Where a query has fewer, the last scores are -inf."""

    query: Tensor  # [B] numbers of the facts that were asked
    entity: Tensor  # [B, K]
    score: Tensor  # [B, K]
    known: Tensor  # [B, K]


def best_answers(
    predictor: "Predictor", asked: Facts, top: int, candidates: Tensor | None, hide_known: bool
) -> Iterator[Best]:
    """Answer, a chunk at a time, facts that each have one HIDDEN entity. `candidates` [C] are distinct ids."""
    model, tables, device = predictor.model, predictor.tables, asked.entity.device
    candidates = None if candidates is None else candidates.to(device)
    slots = (asked.entity == HIDDEN).nonzero().squeeze(1)
    slots = slots[(asked.arity * len(tables.role) + asked.role[slots]).argsort(stable=True)]  # like queries together
    for chunk in slots.split(model.queries_per_chunk(tables)):
        queries, chunk = asked.queries(chunk)
        scores, keys = model.scores(tables, queries, candidates), torch.cat([query_keys(query) for query in queries])
        if candidates is None and len(predictor.absent_entities):
            scores = scores.index_fill(1, predictor.absent_entities, -torch.inf)
        for index in predictor.known if hide_known else ():
            row, column = (ids.to(device) for ids in index.known.answers(keys.cpu()))
            if candidates is not None:
                place, column = join(column, candidates)
                row = row[place]
            scores = scores.contiguous()
            scores[row, column] = -torch.inf
        score, best = best_columns(scores, min(top, scores.shape[1]))
        entity = best if candidates is None else candidates[best]
        known = is_known(predictor.known, filled_keys(keys[:, None], asked.role[chunk, None], entity))
        yield Best(asked.fact[chunk], entity, checked(score), known)


def is_known(indexes: list[Index], keys: Tensor) -> Tensor:
    """Marks the `fact_keys` of the facts that any of `indexes` holds."""
    return torch.stack([index.fact_with(keys.cpu()) != NONE for index in indexes]).any(0)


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
