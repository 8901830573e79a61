"""Scores of whole facts, and of the relations that could join some entities: `?(e1, ..., en)`."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from kgframework.facts import Facts, Graph
from kgframework.models.base import Model
from kgframework.models.tables import Tables

SLOTS_PER_CHUNK = 4096
RIVALS, SMOOTHING = 256, 20  # entities that a score is set against; facts' worth of belief that any can play a role


def fact_scores(model: Model, tables: Tables, facts: Facts) -> Tensor:
    """[F] The score of whole facts: the mean, over a fact's slots, of the score of the entity that fills it."""
    total = torch.zeros(len(facts), device=facts.entity.device)
    for chunk in torch.arange(facts.slots, device=total.device).split(SLOTS_PER_CHUNK):
        queries, slots = facts.queries(chunk)
        scores = model.answer_scores(tables, queries, facts.entity[slots, None])
        total.index_add_(0, facts.fact[slots], scores.squeeze(1))
    return total / facts.arity


def comparable_scores(model: Model, tables: Tables, graph: Graph, facts: Facts) -> Tensor:
    """[F] Scores on one scale for all relations: the mean over slots of log P(the rest) + log P(entity | the rest).

    Training leaves each query's scores an offset of their own. It is taken out by a softmax against the commonest
    entities. The chance of the rest is counted, from how often each entity plays its role.
    """
    index, given = graph.index, torch.zeros(facts.slots, device=facts.entity.device)
    rivals = index.part("commonest", lambda: index.degree.argsort(descending=True, stable=True)[:RIVALS])
    for chunk in torch.arange(facts.slots, device=given.device).split(model.queries_per_chunk(tables)):
        queries, slots = facts.queries(chunk)
        entity = facts.entity[slots, None]
        own = model.answer_scores(tables, queries, entity).float()
        if not model.chances:  # such a model's scores are log-probabilities already
            others = model.scores(tables, queries, rivals).masked_fill(rivals == entity, -torch.inf)
            own = torch.cat([own, others], dim=1).log_softmax(1)
        given[slots] = own[:, 0]
    uses, overall = index.by_role.count[facts.role], (index.degree[facts.entity] + 1) / (graph.facts.slots + 1)
    plays = ((index.role_counts.times(facts.role, facts.entity) + SMOOTHING * overall) / (uses + SMOOTHING)).log()
    of_slots = (given - plays) / facts.arity[facts.fact] + plays
    often = index.part("relation counts", lambda: graph.facts.relation.bincount(minlength=graph.relations))
    return ((often[facts.relation] + 1) / (len(graph.facts) + 1)).log().index_add_(0, facts.fact, of_slots)


@dataclass(frozen=True, eq=False)
class Forms:
    """The K distinct ways, each a relation with its roles, in which a graph's facts join n entities."""

    relation: Tensor  # [K]
    role: Tensor  # [K, n]
    kind: Tensor  # [K, n]

    @classmethod
    def of(cls, facts: Facts, arity: int) -> Self:
        block = facts.query(facts.start[facts.arity == arity], arity)
        rows = torch.cat([block.relation[:, None], block.role, block.kind], dim=1)
        relation, role, kind = (rows.unique(dim=0) if len(rows) else rows).split([1, arity, arity], dim=1)
        return cls(relation.squeeze(1), role, kind)

    def filled(self, entities: Tensor) -> Facts:
        """The B · K facts that put each row of `entities` [B, n] into each form."""
        (rows, arity), forms = entities.shape, len(self.relation)
        relation = self.relation.repeat(rows)
        role, kind = self.role.flatten().repeat(rows), self.kind.flatten().repeat(rows)
        entity = entities.repeat_interleave(forms, dim=0).flatten()
        return Facts(relation, torch.full_like(relation, arity), role, kind, entity)


def relation_scores(model: Model, tables: Tables, graph: Graph, forms: Forms, entities: Tensor) -> Tensor:
    """[B, relations] The score of each relation's best form on `entities` [B, n]; -inf if it has none of that arity."""
    scores = torch.full((len(entities), graph.relations), -torch.inf, device=entities.device)
    if not len(forms.relation):
        return scores
    by_form = comparable_scores(model, tables, graph, forms.filled(entities)).view(len(entities), -1)
    return scores.scatter_reduce_(1, forms.relation.expand_as(by_form), by_form, "amax")
