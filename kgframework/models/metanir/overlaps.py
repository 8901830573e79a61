"""Counts of the short walks between a query and each candidate: what vectors made from position patterns cannot see.

Two unseen ids with like surroundings get like vectors, so a dot product cannot tell which of them has met the query's
entity. Had each id a one-hot vector, and were these pooled as the GNN pools its own, it could. The results of that
pooling are computed here from the query's side, in time linear in the slots. All broadcast to [candidates, B].
"""

from functools import cached_property

import torch
from torch import Tensor, nn

from kgframework.facts import Graph, Query
from kgframework.tensors import Groups

ENTITY_OVERLAPS = (
    *("shown", "degree", "plays", "ever", "akin"),
    *("met", "linked", "joined", "near", "far", "peers", "likes"),
    *("role_size", "query_size"),
)
ROLE_OVERLAPS = 6


class Hop:
    """Sums rows along the slots of a graph, from each slot's `source` [S] to the group that the slot is in."""

    def __init__(self, source: Tensor, targets: Groups) -> None:
        self.source, self.start, self.count = source[targets.members], targets.start, targets.count

    def __call__(self, rows: Tensor) -> Tensor:
        return nn.functional.embedding_bag(self.source, rows, self.start, mode="sum")


class Walks:
    """The hops between the entities, facts and roles of a graph."""

    def __init__(self, graph: Graph) -> None:
        self.graph, facts, index = graph, graph.facts, graph.index
        by_fact = Groups(torch.arange(facts.slots, device=facts.entity.device), facts.start, facts.arity)
        self.entity_to_fact, self.role_to_fact = Hop(facts.entity, by_fact), Hop(facts.role, by_fact)
        self.fact_to_entity, self.role_to_entity = Hop(facts.fact, index.by_entity), Hop(facts.role, index.by_entity)
        self.entity_to_role, self.fact_to_role = Hop(facts.entity, index.by_role), Hop(facts.fact, index.by_role)

    @cached_property
    def kinds(self) -> Tensor:
        """[roles, 4] Marks the kinds of slot in which each role occurs."""
        facts = self.graph.facts
        marks = torch.zeros(self.graph.roles * 4, device=facts.role.device)
        return marks.index_fill_(0, facts.role * 4 + facts.kind, 1).view(-1, 4)

    def _others(self, queries: list[Query]) -> Tensor:
        """[N, B] Marks the entities outside each query's hidden slot."""
        ids = [query.entity.gather(1, query.visible_slots) for query in queries]
        column = torch.repeat_interleave(torch.cat([torch.full_like(part[:, 0], part.shape[1]) for part in ids]))
        marks = torch.zeros(self.graph.entities, sum(map(len, queries)), device=column.device)
        return marks.index_put_((torch.cat([part.flatten() for part in ids]), column), marks.new_ones(()))

    def of_entities(self, queries: list[Query]) -> dict[str, Tensor]:
        """The `ENTITY_OVERLAPS` of each entity with each query. `docs/inductive.md` says what each counts."""
        shown = self._others(queries)
        asked = _one_hot(torch.cat([query.asked_role for query in queries]), self.graph.roles)
        degree, uses = self.graph.index.degree[:, None].float(), self.entity_to_role.count[:, None].float()
        damping = degree.clamp_min(1).rsqrt()  # a walk through a hub says little
        holding, in_role, plays = self.entity_to_fact(shown), self.role_to_fact(asked), self.role_to_entity(asked)
        ever = plays.clamp_max(1)

        def reached(counts: Tensor) -> Tensor:
            return counts.addcmul_(counts, shown, value=-1)  # nor does one that ends where it began

        def votes(voters: Tensor) -> Tensor:
            """Each player of the asked role's share of the `voters` that it meets in facts with that role."""
            counts = self.fact_to_entity(self.entity_to_fact(voters).mul_(in_role)).mul_(ever)
            return counts.mul_(30 / (counts.sum(0) + 0.1)).log1p_()

        met = reached(self.fact_to_entity(holding))
        near = reached(self.fact_to_entity(self.entity_to_fact(met.clamp_max(1).mul_(damping))))
        akin = self.entity_to_role(ever).div_(uses + 1).mul_(1 - asked)  # [roles, B]
        habits = self.entity_to_role(shown).clamp_max_(1) * (self.fact_to_role(in_role) == 0) * (uses + 1).rsqrt()
        return {
            "shown": shown,
            "degree": degree.log1p(),
            "plays": plays.log1p_(),
            "ever": ever,
            "akin": self.role_to_entity(akin).mul_(4).log1p_(),
            "met": met.log1p_(),
            "linked": reached(self.fact_to_entity(holding * in_role)).clamp_max_(1),
            "joined": reached(self.fact_to_entity(holding.sub_(1).relu_())).log1p_(),
            "near": (4 * near).log1p_(),
            "far": reached(self.fact_to_entity(self.entity_to_fact(near * damping**2).mul_(in_role))).mul_(4).log1p_(),
            "peers": votes(near.mul_(damping).square_()),
            "likes": votes(reached(self.role_to_entity(habits)).mul_(damping)),
            "role_size": (uses * asked).sum(0, keepdim=True).log1p_() / 3,
            "query_size": (degree * shown).sum(0, keepdim=True).log1p_() / 2,
        }

    def of_roles(self, queries: list[Query]) -> list[Tensor]:
        """For each role: its facts; its kind; the asked entity in it; the other entities, or both, in its facts."""
        asked = _one_hot(torch.cat([query.entity[query.is_hidden] for query in queries]), self.graph.entities)
        kind = torch.cat([query.kind[query.is_hidden] for query in queries])
        plays, holding = self.entity_to_role(asked), self.entity_to_fact(self._others(queries))
        counts = self.entity_to_role.count[:, None].float(), plays, self.fact_to_role(holding)
        both = self.fact_to_role(holding * self.entity_to_fact(asked))
        return [self.kinds[:, kind], plays.clamp_max(1), both.clamp_max(1), *(count.log1p() for count in counts)]


def _one_hot(ids: Tensor, size: int) -> Tensor:  # [B] -> [size, B]
    return torch.zeros(size, len(ids), device=ids.device).scatter_(0, ids[None], 1.0)


class Gate(nn.Module):
    """q · c + g(q) · [o; ReLU(W o)]: a product of vectors, and the overlaps o with weights that the query chooses."""

    def __init__(self, dim: int, overlaps: int, hidden: int = 12) -> None:
        super().__init__()
        self.mix = nn.Linear(overlaps, hidden)
        self.weight = nn.Parameter(torch.randn(overlaps + hidden, dim) / 1000)
        self.bias = nn.Parameter(torch.zeros(overlaps + hidden, 1))

    def forward(self, keys: Tensor, query: Tensor, overlaps: list[Tensor]) -> Tensor:  # [C, d], [B, d] -> [B, C]
        scores = (keys @ query.T).float()
        counts = torch.stack([overlap.expand_as(scores) for overlap in overlaps])
        mixed = torch.addmm(self.mix.bias[:, None], 2 * self.mix.weight, counts.flatten(1)).relu_()
        # The factor lets a single number keep pace, under Adam, with the d weights beside it.
        weights = (self.weight @ query.T).float() + 10 * self.bias
        # One plane at a time stays in the cache.
        for weight, plane in zip(weights, [*counts, *mixed.view(-1, *scores.shape)], strict=True):
            scores = scores.addcmul(plane, weight)
        return scores.T.contiguous()
