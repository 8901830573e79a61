"""NaLP and tNaLP+."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from kgframework.facts import Batch, Facts, Query, Schema
from kgframework.kernels import Linear, weighted_sum
from kgframework.models.blocks.pairs import BlockNorm, Groups, PairModel, Scorer, uniform_by_width
from kgframework.models.presets import defaults_from
from kgframework.models.tables import Embedded, Lookup, Tables


class NaLP(PairModel):
    """NaLP (Guan et al., WWW 2019): a fact holds if every two of its (role, value) pairs are related.

        o_i = ReLU(BN(W [ρ_i; e_i]))          score = v · min_ij ReLU(G_1 o_i + G_2 o_j + b) + v_0

    The minimum is element-wise and i and j range freely, so it is ReLU(min_i G_1 o_i + min_j G_2 o_j + b), and a
    candidate needs two vectors per role. The authors also train on facts with a wrong role; our losses replace values.
    """

    @defaults_from("nalp")
    def __init__(self, schema: Schema, dim: int, filters: int, hidden: int, dropout: float, type_dim: int = 0) -> None:
        super().__init__(Lookup(schema, entity=dim + type_dim, role=dim + type_dim, init=uniform_by_width), dropout)
        self.dim, self.pair_width = dim, 4 * hidden
        self.of_role, self.of_value = Linear(dim, filters, bias=False), Linear(dim, filters, bias=False)
        self.norm = BlockNorm(filters)
        self.first, self.second = Linear(filters, hidden), Linear(filters, hidden, bias=False)
        self.output = nn.Linear(hidden, 1)

    def grouping(self, query: Query) -> tuple[Tensor, Tensor]:
        return torch.zeros_like(query.relation), query.asked_role

    def scorer(self, query: Embedded, groups: Groups) -> Scorer:
        slots = self.of_role(query.role[..., : self.dim]) + self.of_value(query.entity[..., : self.dim])
        visible, asked_role = query.visible(slots), groups.pick(query.at_hidden(slots))[:, None]
        scale, shift = self.norm(visible, query.ids.arity)
        features = shift.addcmul(visible, scale).relu()
        first, second = self.first(features).amin(1), self.second(features).amin(1)
        base = shift.addcmul(asked_role, scale)

        @groups.pairwise
        def related(own_first: Tensor, own_second: Tensor) -> Tensor:
            # min(m, t) = m - ReLU(m - t), whose backward pass is several times cheaper.
            lowered = groups.add(-own_first, first).relu_() + groups.add(-own_second, second).relu_()
            return weighted_sum(((first + second)[:, None] - lowered).relu_(), self.output.weight) + self.output.bias

        def score(candidates: Tensor) -> Tensor:
            own = (base + self.of_value(candidates[..., : self.dim]) * scale).relu_()
            return related(self.first(own), self.second(own))

        return score


class TNaLPPlus(NaLP):
    """tNaLP+ (Guan et al., TKDE 2023): NaLP, a check that each value's type fits its role, and harder negatives.

        t = v' · min_i ReLU(H [ρ'_i; e'_i] + b') + v'_0          score = min(NaLP's score, t)

    The type vectors ρ' and e' are the last `type_dim` columns of the tables. The share `pair_negatives` of the loss
    is the logistic loss against facts in which 1 to n - 1 pairs are replaced by pairs from the training facts.
    """

    @defaults_from("tnalp_plus")
    def __init__(
        self,
        schema: Schema,
        dim: int,
        filters: int,
        hidden: int,
        dropout: float,
        type_dim: int,
        type_hidden: int,
        pair_negatives: float,
    ) -> None:
        super().__init__(schema, dim, filters, hidden, dropout, type_dim)
        self.pair_negatives = pair_negatives
        self.pair_width += 2 * type_hidden
        self.of_role_type = nn.Linear(type_dim, type_hidden)
        self.of_value_type = nn.Linear(type_dim, type_hidden, bias=False)
        self.type_output = nn.Linear(type_hidden, 1)

    def scorer(self, query: Embedded, groups: Groups) -> Scorer:
        related = super().scorer(query, groups)
        slots = self.of_role_type(query.role[..., self.dim :]) + self.of_value_type(query.entity[..., self.dim :])
        least, asked_role = query.visible(slots).relu().amin(1), groups.pick(query.at_hidden(slots))[:, None]

        @groups.pairwise
        def typed(own: Tensor) -> Tensor:
            lowest = least[:, None] - groups.add(-own, least).relu_()
            return weighted_sum(lowest, self.type_output.weight) + self.type_output.bias

        def score(candidates: Tensor) -> Tensor:
            own = (asked_role + self.of_value_type(candidates[..., self.dim :])).relu_()
            return torch.minimum(related(candidates), typed(own))

        return score

    def loss(self, tables: Tables, batch: Batch, recipe_loss: Callable[[Tables, Batch], Tensor]) -> Tensor:
        loss = recipe_loss(tables, batch)
        if not self.pair_negatives:
            return loss
        first = torch.searchsorted(batch.answer_row, torch.arange(batch.size, device=batch.answer.device))
        answers = batch.answer[first].split([len(query) for query in batch.queries])
        blocks = [with_replaced_pairs(*block, batch.graph.facts) for block in zip(batch.queries, answers, strict=True)]
        true, false = torch.cat([self.score(block).view(2, -1) for block in tables.embed(blocks)], dim=1).float()
        return loss.lerp((softplus(-true) + softplus(false)).mean() / 2, self.pair_negatives)


def with_replaced_pairs(query: Query, answers: Tensor, facts: Facts) -> Query:
    """The B whole facts, then each again with 1 to n - 1 of its pairs replaced by random slots of `facts`."""
    rows, arity, device = len(query), query.arity, answers.device
    entity = torch.where(query.is_hidden, answers[:, None], query.entity)
    replaced = torch.rand(rows, arity, device=device).argsort(1) < torch.randint(1, arity, (rows, 1), device=device)
    drawn = torch.randint(facts.slots, (rows, arity), device=device)
    return replace(
        query[torch.arange(rows, device=device).repeat(2)],
        role=torch.cat([query.role, torch.where(replaced, facts.role[drawn], query.role)]),
        entity=torch.cat([entity, torch.where(replaced, facts.entity[drawn], entity)]),
    )
