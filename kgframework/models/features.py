"""MetaNIR's feature module: vectors for unseen ids, from the places that they take in a support graph."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from kgframework.facts import OBJECT, SUBJECT, UNSEEN, Graph, Schema
from kgframework.models.blocks.role_graph import PATTERNS, pattern_counts
from kgframework.models.tables import Lookup, Tables


def mean_by(group: Tensor, groups: int, values: Tensor) -> Tensor:
    """[groups, d] The mean of the `values` [M, d] of each `group` [M]; 0 where there are none."""
    total = values.new_zeros(groups, values.shape[1], dtype=torch.float32).index_add_(0, group, values.float())
    return total / torch.bincount(group, minlength=groups).clamp_min(1)[:, None]


def softmax_by(group: Tensor, groups: int, logits: Tensor) -> Tensor:
    """[M, heads] The softmax of `logits` [M, heads] within each `group` [M]."""
    logits = logits.float()
    zeros = logits.new_zeros(groups, logits.shape[1])
    top = zeros.scatter_reduce(0, group[:, None].expand_as(logits), logits.detach(), "amax", include_self=False)
    weight = (logits - top.index_select(0, group)).exp()
    return weight / zeros.index_add(0, group, weight).index_select(0, group)


class Features(nn.Module):
    """A table row for each seen id, and for an unseen one (Wei et al., COLING 2025, equations 3 and 4):

        role      the mean vector of the position patterns that enter it in the role graph
        entity    W · the mean of the roles that it plays
        relation  W' · [its subject's role; its object's role]

    The arguments are `Lookup`'s. An entity's bias is a linear function of its vector. With `role_features` or
    `entity_features` off, all unseen ids of that sort share one learned vector.
    """

    def __init__(
        self,
        schema: Schema,
        entity: int,
        relation: int = 0,
        role: int = 0,
        bias: bool = False,
        init: Callable[[Tensor], object] = nn.init.xavier_normal_,
        role_features: bool = True,
        entity_features: bool = True,
    ) -> None:
        super().__init__()
        self.role_width, width = role, role or entity  # the other features need roles even if the scorer does not
        self.seen = Lookup(replace(schema, inductive=False), entity, relation, width, init=init)
        self.patterns = nn.Parameter(torch.empty(len(PATTERNS) if role_features else 1, width))
        init(self.patterns)
        self.to_entity = nn.Linear(width, entity, bias=False) if entity_features else None
        self.any_entity = None if entity_features else nn.Parameter(torch.zeros(1, entity))
        self.to_relation = nn.Linear(2 * width, relation, bias=False) if relation else None
        self.to_bias = nn.Linear(entity, 1, bias=False) if bias else None

    def forward(self, graph: Graph) -> Tables:
        seen, facts, rows = self.seen, graph.facts, graph.rows
        entity, relation, role = seen.entity[:], seen.relation[:], seen.role[:]
        if rows is not None:
            role = seen_or(role, rows.role, self._roles(graph))
            played = role.index_select(0, facts.role)  # [S, d]
            entity = seen_or(entity, rows.entity, self._entities(graph, played))
            relation = seen_or(relation, rows.relation, self._relations(graph, played))
        bias = self.to_bias(entity).float() if self.to_bias else None
        return Tables(entity, relation, role[:, : self.role_width], bias)

    def _roles(self, graph: Graph) -> Tensor:
        if len(self.patterns) == 1:
            return self.patterns
        counts = pattern_counts(graph)
        return counts / counts.sum(1, keepdim=True).clamp_min(1) @ self.patterns

    def _entities(self, graph: Graph, played: Tensor) -> Tensor:
        if self.to_entity is None:
            assert self.any_entity is not None
            return self.any_entity
        return self.to_entity(mean_by(graph.facts.entity, graph.entities, played))

    def _relations(self, graph: Graph, played: Tensor) -> Tensor:
        if self.to_relation is None:
            return played.new_zeros(1, 0)
        facts = graph.facts
        pair = torch.cat([played[facts.kind == SUBJECT], played[facts.kind == OBJECT]], dim=1)  # [F, 2d]
        return self.to_relation(mean_by(facts.relation, graph.relations, pair))


def seen_or(table: Tensor, rows: Tensor, features: Tensor) -> Tensor:
    """The `rows` of `table`, and `features` where a row is UNSEEN."""
    seen = (rows != UNSEEN).to(table.dtype)[:, None]
    return table.index_select(0, rows.clamp_min(0)) * seen + features * (1 - seen)


def lookup_or_features(schema: Schema, *arguments: Any, **keywords: Any) -> Lookup | Features:
    """Plain tables on a fixed graph, and `Features` on inductive data: how the MetaNIR paper adapts its baselines."""
    return (Features if schema.inductive else Lookup)(schema, *arguments, **keywords)
