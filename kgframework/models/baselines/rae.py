from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from kgframework.facts import Batch, Schema
from kgframework.models.baselines.m_transh import MTransH
from kgframework.models.presets import defaults_from
from kgframework.models.tables import Tables


class RAE(MTransH):
    """RAE (Zhang et al., WWW 2018): m-TransH, whose entity vectors must also tell which pairs share a fact.

        loss = m-TransH's + λ BCE(MLP([e; e']), e and e' are related)

    Each answer is paired with a visible entity of its query, and that entity with a random one. The authors' code
    trains the two terms in turns; we train their sum, with λ = `relatedness`. The MLP plays no part in ranking.
    """

    @defaults_from("rae")
    def __init__(self, schema: Schema, hidden: int, relatedness: float, **settings: Any) -> None:
        super().__init__(schema, **settings)
        self.relatedness = relatedness
        self.related = nn.Sequential(nn.Linear(2 * self.dim, hidden), nn.ReLU(), nn.Linear(hidden, 1))

    def loss(self, tables: Tables, batch: Batch, recipe_loss: Callable[[Tables, Batch], Tensor]) -> Tensor:
        shown = []
        for query in batch.queries:
            slot = torch.randint_like(query.hidden_slot[:, None], query.arity - 1)
            shown.append(query.entity.gather(1, query.visible_slots.gather(1, slot)).squeeze(1))
        member = torch.cat(shown)[batch.answer_row]
        stranger = torch.randint_like(member, len(tables.entity))
        pairs = torch.stack([member, batch.answer, member, stranger], dim=1).view(-1, 2, 2)
        related, unrelated = self.related(tables.entities(pairs).flatten(2)).float().unbind(1)
        pair_loss = (softplus(-related) + softplus(unrelated)).mean() / 2
        return super().loss(tables, batch, recipe_loss) + self.relatedness * pair_loss
