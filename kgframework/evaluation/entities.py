"""Entity prediction: hide a slot, and rank its entity among all."""

from collections.abc import Callable

import torch
from torch import Tensor

from kgframework.evaluation.columns import in_column
from kgframework.evaluation.metric import gather_ranks
from kgframework.evaluation.ranks import filtered_rank
from kgframework.evaluation.sampled import sampled_ranks
from kgframework.facts import Query, Split
from kgframework.index import Index, KnownAnswers
from kgframework.keys import like_together, query_keys
from kgframework.models.base import Model
from kgframework.models.tables import Tables

# From blocks of queries and the slots that they hide: scores [B, C], answers [B], and the pairs that do not compete.
Ask = Callable[[list[Query], Tensor], tuple[Tensor, Tensor, tuple[Tensor, Tensor]]]


def rank_slots(split: Split, slots: Tensor, ask: Ask, candidates: Tensor | None, chunk: int, draws: int) -> Tensor:
    """[slots, 1 + draws] For each slot, the filtered rank of what `ask` finds there, then its sampled ranks."""
    facts = split.facts

    def rank(part: Tensor) -> Tensor:
        queries, asked = facts.queries(slots[part])  # a chunk is sorted by arity already, so its order is kept
        scores, answer, known = ask(queries, asked)
        sampled = [sampled_ranks(scores, answer, asked, draws)] if draws else []
        return torch.cat([filtered_rank(scores, answer, known, candidates)[:, None], *sampled], dim=1)

    return gather_ranks(like_together(facts, slots), chunk, rank, each=(1 + draws,))


def _score_once(model: Model, tables: Tables, queries: list[Query]) -> Tensor:
    """[B, N] A query with several held-out answers has a row for each, and only the first of these is scored."""
    fresh = []
    for query in queries:
        ids = torch.column_stack([query.relation, query.role, query.kind, query.entity])
        fresh.append(torch.cat([ids.new_ones(1, dtype=torch.bool), (ids[1:] != ids[:-1]).any(1)]))
    scores = model.scores(tables, [query[first] for query, first in zip(queries, fresh, strict=True)])
    row = torch.cat(fresh).cumsum(0) - 1
    return scores if len(scores) == len(row) else scores.index_select(0, row)


@torch.no_grad()
def entity_ranks(
    model: Model, split: Split, known: KnownAnswers, slots: Tensor | None = None, draws: int = 0
) -> Tensor:
    """[slots, 1 + draws] The filtered and the sampled ranks of the entity in each of `slots`, or in every slot."""
    facts = split.facts
    if slots is None:
        slots = torch.arange(facts.slots, device=facts.entity.device)
    tables = model.eval().encode(split.graph)
    indexes = split.graph.index, Index(facts, split.graph.entities, split.graph.roles)

    def ask(queries: list[Query], asked: Tensor) -> tuple[Tensor, Tensor, tuple[Tensor, Tensor]]:
        others = known.answers(torch.cat([query_keys(query) for query in queries]))
        scores = _score_once(model, tables, queries)
        if split.graph.table:
            scores = scores.masked_fill(~in_column(indexes, facts.role[asked], scores.shape[1]), -torch.inf)
        return scores, facts.entity[asked], others

    return rank_slots(split, slots, ask, split.candidates, model.queries_per_chunk(tables), draws)


def rank_entities(model: Model, split: Split, known: KnownAnswers, slots: Tensor | None = None) -> Tensor:
    """The filtered rank of the entity in each of `slots` of the split's facts, or in every slot."""
    return entity_ranks(model, split, known, slots)[:, 0]
