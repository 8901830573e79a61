"""Profiles: a ridge regression of each role and each common trait of an entity on all its others (Steck, WWW 2019).

A trait is a type of link with its target, as in "born in Rome". Unlike a path, a regression can speak against a
candidate, and it counts evidence once that comes in several forms. It has a closed form, so nothing is trained.
"""

import torch
from torch import Tensor

from kgframework.index import BUILDING, Index
from kgframework.tensors import NONE, Groups, locate, sample, spans, take

ITEMS = 1024  # the commonest roles and traits
PER_ENTITY, PAIRS = 48, 2**24  # items that are read of one entity, and pairs of them that are counted in all
RIDGE, DROPOUT = 10.0, 0.1


class Profiles:
    """An item is a role, or a trait numbered on from the roles. Items that stem from one role form a block."""

    def __init__(self, index: Index) -> None:
        links, counts, self.roles, self.entities = index.links, index.role_counts, index.roles, index.entities
        # By symmetry, the entities with a trait are the targets of its own target's links of the reverse type.
        groups, group, size = links.key.unique_consecutive(return_inverse=True, return_counts=True)
        keys = torch.cat([torch.arange(index.roles, device=size.device), groups + index.roles])
        size = torch.cat([4 * counts.role.bincount(minlength=index.roles), size])
        kept = size.topk(min(ITEMS, int((size > 2).sum()))).indices.sort().values
        self.keys, self.types = keys[kept], len(links.types)
        self.block = self.keys.where(
            self.keys < index.roles, links.types[(self.keys - index.roles) % self.types] % index.roles
        )
        item = torch.full_like(keys, NONE).index_put_((kept,), torch.arange(len(kept), device=kept.device))
        item, entity = item[torch.cat([counts.role, group + index.roles])], torch.cat([counts.entity, links.target])
        pairs = (entity * ITEMS + item)[item != NONE].unique()
        self.item, self.held = pairs % ITEMS, Groups.of(pairs // ITEMS, index.entities)

        count = self.held.count.clamp_max(PER_ENTITY)
        some = torch.arange(0, index.entities, int(count.square().sum()) // PAIRS + 1, device=count.device)
        owner, one = sample(*self.held.range(some), PER_ENTITY)
        left, right = spans(torch.searchsorted(owner, owner), count[some][owner])
        gram = (self.item[one[left]] * len(kept) + self.item[one[right]]).bincount(minlength=len(kept) ** 2)
        gram = gram.view(len(kept), len(kept)).float()
        self.share = gram.diagonal() / len(some)
        self.precision = torch.cholesky_inverse(
            torch.linalg.cholesky(gram + (RIDGE + DROPOUT * gram.diagonal()).diag())
        )
        self.weights, self.solved = torch.zeros_like(gram), set[int]()

    def trait(self, index: Index, link_type: Tensor, target: Tensor) -> Tensor:
        """The item of having such a link, or NONE if that is not common. The arguments broadcast."""
        key = target * self.types + index.links.reverse[link_type] + self.roles
        return locate(self.keys, key).where((link_type != NONE) & (target != NONE), NONE)

    def role(self, role: Tensor) -> Tensor:
        return locate(self.keys, role.contiguous())

    def predict(self, entity: Tensor, item: Tensor) -> Tensor:
        """How much each `entity` looks like one that has `item`, by its items of other roles. The two broadcast."""
        entity, item = torch.broadcast_tensors(entity, item)
        cell = (item.flatten() != NONE).nonzero().squeeze(1)
        wanted = item.flatten()[cell]
        with BUILDING:
            for block in set(self.block[wanted].unique().tolist()) - self.solved:
                own = (self.block == block).nonzero().squeeze(1)
                rows = self.precision[own]
                self.weights[own] = -torch.linalg.solve(rows[:, own], rows).index_fill_(1, own, 0)
                self.solved.add(block)
        owner, held = sample(*self.held.range(entity.flatten()[cell]), PER_ENTITY)
        terms = take(self.weights.flatten(), take(wanted * len(self.keys), owner) + take(self.item, held))
        return terms.new_zeros(item.numel()).index_add_(0, take(cell, owner), terms).view(item.shape)
