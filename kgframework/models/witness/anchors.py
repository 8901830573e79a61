"""Queries as the evidence reads them: by their visible entities, rarest first."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from kgframework.facts import Graph, Query
from kgframework.keys import query_keys
from kgframework.tensors import NONE, Columns, find, spans

CONTEXT, ANCHORS = 32, 6  # visible entities that are looked up, and of those, that are matched against facts


@dataclass(frozen=True, eq=False)
class Anchors(Columns):
    """B queries of any arities."""

    role: Tensor  # [B]
    key: Tensor  # [B]
    visible: Tensor  # [B] the number of visible entities
    context: Tensor  # [B, C] the visible entities, padded with NONE
    context_role: Tensor  # [B, C]
    without: Tensor  # [B] a fact that is no evidence, or NONE
    own: Tensor  # [B] if that fact answers the query, the slot with the answer; otherwise NONE
    trail: Tensor  # [B, T] all NONE. A path keeps its last T facts

    @classmethod
    def of(cls, queries: list[Query], graph: Graph, without: Tensor | None = None, trail: int = 1) -> Anchors:
        width = min(max(query.arity for query in queries) - 1, CONTEXT)

        def block(query: Query) -> Anchors:
            entity, role = query.entity.gather(1, query.visible_slots), query.role.gather(1, query.visible_slots)
            order = graph.index.degree[entity].argsort(dim=1, stable=True)[:, :width]
            entity, role = (
                pad(ids.gather(1, order), (0, width - order.shape[1]), value=NONE) for ids in (entity, role)
            )
            visible, none = torch.full_like(query.relation, query.arity - 1), torch.full_like(query.relation, NONE)
            empty = none[:, None].expand(-1, trail)
            return cls(query.asked_role, query_keys(query), visible, entity, role, none, none, empty)

        asked, facts = cls.cat([block(query) for query in queries]), graph.facts
        if without is None:
            return asked
        known = graph.index.known
        row, slot = spans(facts.start[without], facts.arity[without] * (without != NONE))
        answers = (known.key_of_slot[slot] == asked.key[row]).nonzero().squeeze(1)
        return replace(asked, without=without, own=asked.own.index_put((row[answers],), slot[answers]))

    @property
    def anchor(self) -> Tensor:  # [B, A]
        return self.context[:, :ANCHORS]

    @property
    def anchor_role(self) -> Tensor:  # [B, A]
        return self.context_role[:, :ANCHORS]

    def starts(self, most: int) -> tuple[Tensor, Tensor, Tensor]:
        """The row, entity and role of each of the first `most` visible entities."""
        row, place = (self.context[:, :most] != NONE).nonzero().unbind(1)
        return row, self.context[row, place], self.context_role[row, place]

    def own_answer(self, graph: Graph) -> Tensor:
        """[B] The answer that the fact `without` gives, or NONE."""
        return graph.facts.entity[self.own].where(self.own != NONE, NONE)

    def known_answers(self, graph: Graph) -> tuple[Tensor, Tensor]:
        """Pairs of a row and an answer that the graph holds, in a fact other than `without`."""
        known = graph.index.known
        row, found = spans(*find(known.key, self.key))
        other = known.slot[found] != self.own[row]
        return row[other], known.answer[found[other]]
