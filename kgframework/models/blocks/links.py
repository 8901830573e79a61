"""A graph of any arities as a binary one, for the models that know only triples."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from kgframework.facts import OBJECT, SUBJECT, Facts, Graph


@dataclass(frozen=True, eq=False)
class Links:
    """L triples, whose relations are the graph's roles and whose nodes are its entities and then virtual ones.

    A binary fact is the link (subject, its role, object). A longer fact is a virtual entity, with a link
    (entity, its role, virtual entity) for each slot.
    """

    head: Tensor  # [L]
    role: Tensor  # [L]
    tail: Tensor  # [L]
    nodes: int

    @classmethod
    def of(cls, graph: Graph) -> Self:
        facts, is_long = graph.facts, graph.facts.arity > 2
        end = torch.where(is_long, graph.entities + is_long.cumsum(0) - 1, facts.entity[facts.kind == OBJECT])
        slots = (is_long[facts.fact] | (facts.kind == SUBJECT)).nonzero().squeeze(1)
        return cls(facts.entity[slots], facts.role[slots], end[facts.fact[slots]], graph.entities + int(is_long.sum()))

    def as_graph(self, roles: int) -> Graph:
        """The links as binary facts, in which both slots have the link's role."""
        kind = torch.tensor([SUBJECT, OBJECT], device=self.role.device).repeat(len(self.role))
        ends = torch.stack([self.head, self.tail], dim=1).flatten()
        facts = Facts(self.role, torch.full_like(self.role, 2), self.role.repeat_interleave(2), kind, ends)
        return Graph(facts, self.nodes, roles, roles)
