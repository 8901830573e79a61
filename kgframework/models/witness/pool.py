"""The entities that a shortlist is drawn from: all of them, or in a large graph those that have any evidence."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from kgframework.models.witness.role_fit import RoleFit
from kgframework.tensors import NONE, locate, take

Pairs = tuple[Tensor, Tensor]  # rows and entities

FLOOR = 1e-3  # the chance that all entities share evenly


@dataclass(eq=False)
class Pool:
    """P candidates for each of B queries, each with its chance to play the asked role whatever the query shows."""

    fit: RoleFit
    role: Tensor  # [B]
    entity: Tensor  # [B, P]
    chance: Tensor  # [B, P], 0 where a row is padded
    outside: Tensor  # [B] the chances of all other entities together
    cells: tuple[Tensor, Tensor] | None = (
        None  # unless all are in the pool: row · N + entity, ascending, and the column
    )
    log_total: Tensor | None = None  # [B] of chances and evidence, once `log_shares` has added them up

    @classmethod
    def of_all(cls, fit: RoleFit, role: Tensor) -> Self:
        entity = torch.arange(fit.index.entities, device=role.device).expand(len(role), -1)
        chance = _chances(fit, role)
        return cls(fit, role, entity, chance, chance.new_zeros(len(role)))

    @classmethod
    def of_some(cls, fit: RoleFit, role: Tensor, named: list[Pairs], least: int) -> Self:
        """The entities that are `named`, and the role's favourites."""
        entities, (roles, of_row) = fit.index.entities, role.unique(return_inverse=True)
        summaries = [fit.summary(one, 2 * least) for one in roles.tolist()]
        favourites, total = (torch.stack(column)[of_row] for column in zip(*summaries, strict=True))
        rows = torch.arange(len(role), device=role.device) * entities
        keys = torch.cat([(rows[:, None] + favourites).flatten(), *(row * entities + e for row, e in named)]).unique()
        row, entity = keys // entities, keys % entities
        column = torch.arange(len(keys), device=keys.device) - torch.searchsorted(keys, rows)[row]
        shape = len(role), int(column.max()) + 1
        pairs, pair = (role[row] * entities + entity).unique(return_inverse=True)
        chance = fit.of(pairs // entities, pairs % entities)[pair, 1] + FLOOR / entities
        chance, entity = (x.new_zeros(shape).index_put_((row, column), x) for x in (chance, entity))
        return cls(fit, role, entity, chance, (total + FLOOR - chance.sum(1)).clamp_min(0), (keys, column))

    def column(self, row: Tensor, entity: Tensor) -> Tensor:
        """Where each entity stands in its row, or NONE."""
        if self.cells is None:
            return entity
        place = locate(self.cells[0], row * self.fit.index.entities + entity)
        return self.cells[1][place].where((place != NONE) & (entity != NONE), NONE)

    def columns_of(self, entity: Tensor) -> Tensor:
        """[B] The same for one entity a row."""
        return self.column(torch.arange(len(entity), device=entity.device), entity)

    def log_shares(self, row: Tensor, entity: Tensor, strength: Tensor, known: Pairs, out: float) -> Tensor:
        """[B, P] The log of each candidate's share of all chances and strengths. `known` answers get none."""
        total = self.chance.view(-1).index_add(0, row * self.chance.shape[1] + self.column(row, entity), strength)
        logits = total.view_as(self.chance).log_().clamp_min_(2 * out)
        logits[known[0], self.column(*known)] = out
        self.log_total = logits.logsumexp(1).logaddexp(self.outside.log())
        return logits.log_softmax(1) if self.cells is None else logits - self.log_total[:, None]

    def listed(self, columns: Tensor) -> Callable[[Tensor, Tensor], Pairs]:
        """For a shortlist `columns` [B, K]: a function from pairs to those that are on it, and their places there."""
        places = torch.arange(columns.shape[1], dtype=torch.int16, device=columns.device).expand_as(columns)
        table = places.new_full((len(columns), self.entity.shape[1] + 1), NONE).scatter_(1, columns + 1, places)

        def on_list(row: Tensor, entity: Tensor) -> Pairs:
            place = take(table.flatten(), row * table.shape[1] + self.column(row, entity) + 1)
            return (kept := (place != NONE).nonzero().squeeze(1)), take(place, kept).long()

        return on_list

    def spread(self, log_p: Tensor) -> Tensor:
        """[B, N] The pool's `log_shares` among those of all other entities, for ranking an answer that is far down."""
        if self.cells is None:
            return log_p
        assert self.log_total is not None
        keys, column = self.cells
        rows = _chances(self.fit, self.role).log_().sub_(self.log_total[:, None])
        return rows.put_(keys, log_p[keys // rows.shape[1], column])


def _chances(fit: RoleFit, role: Tensor) -> Tensor:
    roles, of_row = role.unique(return_inverse=True)
    return (fit.means(roles) + FLOOR / fit.index.entities).index_select(0, of_row)
