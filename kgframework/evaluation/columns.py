"""Tables: an answer is a value of the asked column, and the floor to beat is a look-up from the best other column."""

from collections.abc import Iterable

import torch
from torch import Tensor

from kgframework.facts import Query, Schema
from kgframework.index import Index
from kgframework.models.frequency import Counts, Frequency
from kgframework.models.tables import Tables
from kgframework.tensors import spans


def in_column(indexes: Iterable[Index], role: Tensor, entities: int) -> Tensor:
    """[B, N] For each asked `role` [B], the entities that play it in any of the indexed facts."""
    roles, which = role.unique(return_inverse=True)
    marked = torch.zeros(len(roles), entities, dtype=torch.bool, device=role.device)
    for counts in (index.role_counts for index in indexes):
        row, found = spans(*counts.players(roles.to(counts.key.device)))
        marked[row, counts.entity[found]] = True
    return marked[which]


class LookUp(Frequency):
    """Answers as most rows do that agree with the question in one column, and breaks ties by frequency.

    Of the question's columns it takes the one whose look-up is most often right on the graph, with each row left out.
    """

    def __init__(self, schema: Schema, index: Index) -> None:
        super().__init__(schema)
        self.links = links = index.links
        _, pair, agreeing = (links.key * links.entities + links.target).unique(return_inverse=True, return_counts=True)
        right = (agreeing[pair] - 1) / (1 / links.share - 1).clamp_min(1)
        self.quality = links.type.bincount(right) / links.type.bincount()

    def scores(self, tables: Tables, queries: list[Query], candidates: Tensor | None = None) -> Tensor:
        assert isinstance(tables, Counts) and candidates is None
        scores, chosen = super().scores(tables, queries), []
        for query in queries:
            types = self.links.type_of(query.role, query.asked_role[:, None]).masked_fill(query.is_hidden, -1)
            best = self.quality[types].masked_fill(types < 0, -1).argmax(1, keepdim=True)
            chosen.append(torch.cat([query.entity.gather(1, best), types.gather(1, best)], dim=1))
        row, link = spans(*self.links.of_type(*torch.cat(chosen).T))
        scores = scores.double() / (scores.max() + 1)
        return scores.index_put_((row, self.links.target[link]), scores.new_ones(len(row)), accumulate=True)
