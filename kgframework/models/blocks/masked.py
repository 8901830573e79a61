"""The scorer of GRAN, HAHE and MetaNIR: a fact as tokens, one of them masked, and a transformer that fills it in."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import torch
from torch import Tensor, nn

from kgframework.errors import UserError
from kgframework.facts import HIDDEN, QUALIFIER, Batch, Query
from kgframework.models.base import Model
from kgframework.models.blocks.transformer import Tokens, Transformer
from kgframework.models.tables import Embedded, Tables

# The kinds of token: subject, object, value, attribute, the relation (or the subject's role), the object's role.
S, O, V, A, R, R_O = range(6)  # noqa: E741
PLACES = 8  # the hidden roles of a relation have a mask per place, up to this many


def all_pairs(kinds: int) -> list[tuple[int, int]]:
    """Every pair of kinds that two tokens can have."""
    return [*combinations(range(kinds), 2), (V, V), (A, A)]


@dataclass(frozen=True)
class Layout:
    """How a fact becomes a graph of tokens. An attribute and its own value always have an edge type of their own."""

    edges: Sequence[tuple[int, int]]  # the other undirected edge types, as pairs of kinds
    typed: bool  # whether each kind has its own Q, K and V, and edges act on Q as well
    twin_roles: bool  # whether subject and object show a role each, or share one relation token


class MaskedModel(Model):
    """score(c) = LN(GELU(W x)) · c + b_c, where x is the masked token's last state and c an entity or a role.

    Beside the recipe's loss on entities, `role_share` of a step's queries are asked for their slot's role too, under a
    softmax over all roles with `role_smoothing`.
    """

    def __init__(
        self,
        encoder: nn.Module,
        layout: Layout,
        dim: int,
        layers: int,
        heads: int,
        feed_forward: int,
        dropout: float,
        role_share: float,
        role_smoothing: float,
    ) -> None:
        super().__init__(encoder)
        if not (0 <= role_share <= 1 and 0 <= role_smoothing <= 1):
            raise UserError("model.role_share and model.role_smoothing must lie between 0 and 1.")
        self.layout, self.role_share, self.role_smoothing = layout, role_share, role_smoothing
        if not role_share:
            vars(self).update(role_scores=None)  # it is not trained to rank roles
        kinds = 5 + layout.twin_roles if layout.typed else 1
        self.transformer = Transformer(
            dim, layers, heads, feed_forward, dropout, kinds, len(layout.edges) + 1, edges_on_query=layout.typed
        )
        self.output = nn.Sequential(nn.Linear(dim, dim), nn.GELU(), nn.LayerNorm(dim))
        # For an asked entity, an asked qualifier role, and each place of a relation when it is hidden and when asked.
        self.masks = nn.Parameter(torch.randn(2 + 2 * PLACES, dim) * 0.02)
        edge = torch.zeros(6, 6, dtype=torch.long)
        for number, (first, second) in enumerate(layout.edges, start=2):
            edge[first, second] = edge[second, first] = number
        self.edge_of_kinds: Tensor
        self.register_buffer("edge_of_kinds", edge, persistent=False)

    def tokens(self, query: Embedded, of_role: bool) -> Tokens:
        """The entities in the order subject, object, others, and then their roles."""
        ids, arity = query.ids, query.ids.arity
        order = ids.kind.argsort(dim=1, stable=True)
        place = order.argsort(dim=1)
        entity, role, read = query.entity, query.role, query.at_hidden(place)
        if of_role:
            mask = (2 + 2 * place.clamp_max(PLACES - 1) + ids.is_hidden).masked_fill(ids.kind == QUALIFIER, 1)
            role = torch.where((ids.role == HIDDEN)[..., None], nn.functional.embedding(mask, self.masks), role)
            read = arity + (read if self.layout.twin_roles else (read - 1).clamp_min(0))
        else:
            entity = entity + ids.is_hidden[..., None] * self.masks[0]
        entity, role = (part.gather(1, order[..., None].expand_as(part)) for part in (entity, role))
        if not self.layout.twin_roles:
            role = torch.cat([role[:, :1] + role[:, 1:2], role[:, 2:]], dim=1)

        others, predicate = arity - 2, [R, R_O] if self.layout.twin_roles else [R]
        kind = ids.kind.new_tensor([S, O, *[V] * others, *predicate, *[A] * others])
        edge = self.edge_of_kinds[kind[:, None], kind].fill_diagonal_(0)
        for side in (1, -1):  # an attribute lies a fixed distance from its value
            edge[2:, 2:].diagonal(side * (others + len(predicate))).fill_(1)
        return Tokens(torch.cat([entity, role], dim=1), kind * self.layout.typed, edge, read)

    def query_vectors(self, tables: Tables, queries: list[Query]) -> Tensor:
        return self.output(self.transformer([self.tokens(block, of_role=False) for block in tables.embed(queries)]))

    def role_vectors(self, tables: Tables, queries: list[Query]) -> Tensor:
        readable = [replace(q, relation=q.relation.clamp_min(0), role=q.role.clamp_min(0)) for q in queries]
        blocks = [replace(block, ids=query) for block, query in zip(tables.embed(readable), queries, strict=True)]
        return self.output(self.transformer([self.tokens(block, of_role=True) for block in blocks]))

    def role_scores(self, tables: Tables, queries: list[Query]) -> Tensor:
        return self.role_vectors(tables, queries) @ tables.role.T

    def loss(self, tables: Tables, batch: Batch, recipe_loss: Callable[[Tables, Batch], Tensor]) -> Tensor:
        loss = recipe_loss(tables, batch)
        if not self.role_share:
            return loss
        first = torch.searchsorted(batch.answer_row, torch.arange(batch.size, device=batch.answer.device))
        answers = batch.answer[first].split([len(query) for query in batch.queries])
        shown = [query[: math.ceil(len(query) * self.role_share)] for query in batch.queries]  # rows are shuffled
        asked = [query.asking_role(answer[: len(query)]) for query, answer in zip(shown, answers, strict=True)]
        roles = torch.cat([query.asked_role for query in shown])
        scores = self.role_scores(tables, asked).float()
        return loss + self.role_share * nn.functional.cross_entropy(scores, roles, label_smoothing=self.role_smoothing)
