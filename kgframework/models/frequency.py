"""The floor of every table: counting, with nothing learned."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from kgframework.facts import Graph, Query, Schema
from kgframework.index import RoleCounts
from kgframework.models.base import Model
from kgframework.models.presets import defaults_from
from kgframework.models.tables import Tables
from kgframework.tensors import spans


@dataclass(frozen=True, eq=False, kw_only=True)
class Counts(Tables):
    """No vectors, only how often each entity plays each role."""

    counts: RoleCounts
    share: Tensor  # [N] the degree of each entity, scaled to lie below 1
    role_share: Tensor  # [roles] likewise


class Counter(nn.Module):
    def forward(self, graph: Graph) -> Counts:
        index = graph.index
        share, role_share = (n / (n.max() + 1) for n in (index.degree, index.by_role.count))
        sizes = graph.entities, graph.relations, graph.roles
        entity, relation, role = (torch.empty(size, 0, device=share.device) for size in sizes)
        return Counts(entity, relation, role, counts=index.role_counts, share=share, role_share=role_share)


class Frequency(Model):
    """Scores an entity by how often it plays the asked role in the graph, and breaks ties by how often it occurs.

    The rest of the query is ignored, so a model that does no better has learned nothing about single facts.
    A role is scored in the same way, by how often the entity in the asked slot plays it.
    """

    @defaults_from("frequency")
    def __init__(self, schema: Schema) -> None:
        super().__init__(Counter())

    def scores(self, tables: Tables, queries: list[Query], candidates: Tensor | None = None) -> Tensor:
        assert isinstance(tables, Counts)
        role, counts = torch.cat([query.asked_role for query in queries]), tables.counts
        row, found = spans(*counts.players(role))
        scores = tables.share.repeat(len(role), 1)
        scores[row, counts.entity[found]] += counts.count[found]
        return scores if candidates is None else scores[:, candidates]

    def answer_scores(self, tables: Tables, queries: list[Query], answers: Tensor) -> Tensor:
        assert isinstance(tables, Counts)
        role = torch.cat([query.asked_role for query in queries])
        return tables.share[answers] + tables.counts.times(role[:, None], answers)

    def role_scores(self, tables: Tables, queries: list[Query]) -> Tensor:
        assert isinstance(tables, Counts)
        entity = torch.cat([query.entity[query.is_hidden] for query in queries])
        roles = torch.arange(len(tables.role), device=entity.device)
        return tables.role_share + tables.counts.times(roles, entity[:, None])
