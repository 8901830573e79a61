"""Corrupting facts: replacing one of their entities at random."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from kgframework.facts import HIDDEN, Batch, Graph, Query
from kgframework.keys import filled_keys, query_keys
from kgframework.tensors import NONE


@dataclass(frozen=True, eq=False)
class Positives:
    """T queries with one answer each."""

    queries: list[Query]
    answer: Tensor  # [T]

    @classmethod
    def of(cls, batch: Batch) -> Self:
        """A row for each answer of the batch."""
        if len(batch.answer) == batch.size:
            return cls(batch.queries, batch.answer)
        counts = torch.bincount(batch.answer_row).split([len(query) for query in batch.queries])
        queries = [query[torch.repeat_interleave(count)] for query, count in zip(batch.queries, counts, strict=True)]
        return cls(queries, batch.answer)

    def at_every_slot(self) -> Self:
        """The same facts with each of their slots hidden in turn. A fact's rows lie together."""
        queries, answers = [], []
        for query, answer in zip(self.queries, self.answer.split([len(q) for q in self.queries]), strict=True):
            entity = torch.where(query.is_hidden, answer[:, None], query.entity)
            place = torch.arange(entity.numel(), device=entity.device)
            rows, slot = place // query.arity, place % query.arity
            shown = entity[rows].scatter_(1, slot[:, None], HIDDEN)
            queries.append(replace(query[rows], entity=shown, hidden_slot=slot))
            answers.append(entity.flatten())
        return type(self)(queries, torch.cat(answers))


def is_true(graph: Graph, positives: Positives, drawn: Tensor) -> Tensor:
    """[T, K] Whether each of the `drawn` entities is its row's answer, or completes a fact of the graph."""
    key = torch.cat([query_keys(query) for query in positives.queries])
    role = torch.cat([query.asked_role for query in positives.queries])
    known = graph.index.fact_with(filled_keys(key[:, None], role[:, None], drawn)) != NONE
    return known | (drawn == positives.answer[:, None])


Draw = Callable[[Graph, Positives, int], Tensor]


def uniformly(graph: Graph, positives: Positives, count: int) -> Tensor:
    """[T, count] Any entities."""
    return torch.randint(graph.entities, (len(positives.answer), count), device=positives.answer.device)


def from_role(graph: Graph, positives: Positives, count: int) -> Tensor:
    """[T, count] Entities that play the asked role in the graph. A draw that is true gives way to a uniform one."""
    counts, fallback = graph.index.role_counts, uniformly(graph, positives, count)
    first, players = counts.players(torch.cat([query.asked_role for query in positives.queries])[:, None])
    place = first + torch.randint_like(fallback, 2**62) % players.clamp_min(1)
    drawn = counts.entity[place.clamp_max(len(counts.entity) - 1)]
    return torch.where(is_true(graph, positives, drawn) | (players == 0), fallback, drawn)
