"""How likely an entity is to play a role next, from the roles that it plays already.

Each role that it plays gives one Good-Turing estimate: of that role's players, how many have k + 1 facts in the asked
role for each that has k? So a person with no birthplace yet is likely to get one, and never a second.
"""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from kgframework.index import BUILDING, Index
from kgframework.tensors import Groups, spans, take

FEW_ROLES = 2048  # kept for every role, chances take roles² floats. Beyond these, only those of common roles are kept


class RoleFit:
    def __init__(self, index: Index) -> None:
        self.index, self.counts = index, index.role_counts
        self.played = index.part("roles of entities", lambda: Groups.of(self.counts.entity, index.entities))
        self.played_roles = index.part("roles by entity", lambda: take(self.counts.role, self.played.members))
        self.players = index.part("players of roles", lambda: self.counts.role.bincount(minlength=index.roles))
        self.chances: dict[int, Tensor] = index.part("role chances", dict)
        self.summaries: dict[tuple[int, int], tuple[Tensor, Tensor]] = index.part("role favourites", dict)

    def of(self, role: Tensor, entity: Tensor, less: Tensor | int = 0) -> Tensor:
        """[..., 4] How often each `entity` plays each `role`, and the mean, highest and lowest of its chances to play
        it next. `less` of its facts in that role are left out. The arguments broadcast."""
        roles, which = role.unique(return_inverse=True)
        times = self.counts.times(role, entity) - less
        role, which, entity = (ids.expand_as(times).flatten() for ids in (role, which, entity))
        owner, row = spans(*self.played.range(entity))
        played, k = take(self.played_roles, row), take(times.flatten(), owner)
        if isinstance(less, Tensor):
            kept = ((k > 0) | (played != take(role, owner))).nonzero().squeeze(1)
            owner, played, k = take(owner, kept), take(played, kept), take(k, kept)
        chances = torch.stack([self._chances(one) for one in roles.tolist()])
        chance = chances[which[owner], _group(played, k)] * k.clamp_min(1) / (self.index.by_role.count[role][owner] + 1)
        return _pooled(times.flatten(), owner, chance).view(*times.shape, 4)

    def means(self, roles: Tensor) -> Tensor:
        """[R, N] The mean chances of every entity. For one that has no fact in a role, they need no counts."""
        unplayed = torch.stack([self._chances(one)[::3] for one in roles.tolist()], dim=1)
        unplayed /= self.index.by_role.count[roles] + 1
        means = embedding_bag(self.played_roles, unplayed, self.played.start, mode="mean").T.contiguous()
        which, row = spans(*self.counts.players(roles))
        if len(players := self.counts.entity[row]):
            means[which, players] = self.of(roles[which], players)[:, 1]
        return means

    def summary(self, role: int, count: int) -> tuple[Tensor, Tensor]:
        """The `count` entities with the highest mean chances, and the sum of all entities' mean chances."""
        with BUILDING:
            if (role, count) not in self.summaries:
                [mean] = self.means(self.counts.role.new_tensor([role]))
                self.summaries[role, count] = mean.topk(count).indices, mean.sum()
        return self.summaries[role, count]

    def _chances(self, role: int) -> Tensor:
        """[roles · 3] For the players of each role that have 0, 1, or more facts in `role`."""
        if (kept := self.chances.get(role)) is not None:
            return kept
        counts, roles = self.counts, self.index.roles
        first, size = map(int, counts.players(counts.role.new_tensor(role)))
        owner, row = spans(*self.played.range(counts.entity[first : first + size]))
        played, k = take(self.played_roles, row), take(counts.count[first : first + size], owner)
        gained = k.new_zeros(roles * 3).index_add_(0, _group(played, k - 1), k)
        exposed = k.new_zeros(roles * 3).index_add_(0, _group(played, k), k)
        exposed[::3] = self.players - played.bincount(minlength=roles)
        chances = (gained + 0.01) / (exposed + 2)
        if roles <= max(FEW_ROLES, len(played)):
            self.chances[role] = chances
        return chances


def _group(played: Tensor, k: Tensor) -> Tensor:
    return played * 3 + k.clamp(0, 2).long()


def _pooled(times: Tensor, owner: Tensor, chance: Tensor) -> Tensor:
    pooled = (
        torch.zeros_like(times).scatter_reduce_(0, owner, chance, how, include_self=False)
        for how in ("mean", "amax", "amin")
    )
    return torch.stack([times, *pooled], dim=1)
