"""The part of Witness that keeps a vector per name."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from kgframework.facts import UNSEEN, Batch, Graph, Query, Schema
from kgframework.kernels import Linear
from kgframework.keys import filled_keys, query_keys
from kgframework.models.base import ProductModel
from kgframework.models.blocks.layers import Dropout
from kgframework.models.tables import Lookup, Tables

SHIFT, GATE = 10, 5  # the tables start small, and these make a role's shift and gate count, and learn, sooner


class Layer(nn.Module):
    """A residual layer whose gate multiplies two views of its input, so that the entities of a query interact."""

    def __init__(self, dim: int, dropout: float) -> None:
        super().__init__()
        self.up = nn.Sequential(nn.LayerNorm(dim), Linear(dim, 4 * dim))
        self.down = nn.Sequential(Dropout(dropout), Linear(2 * dim, dim))

    def forward(self, x: Tensor) -> Tensor:
        gate, value = self.up(x).chunk(2, dim=1)
        return x + self.down(nn.functional.gelu(gate) * value)


class Embedding(ProductModel):
    """A gated sum over the visible slots, for any arity. While `withholding`, it skips the facts of one fold.

    x = Σ_i Drop(LN(e_i)) ⊙ scale(role_i) / √(n − 1) + shift(asked role) + relation
    score(e) = W (Drop(LN(layers(x))) ⊙ (1 + gate(asked role))) · LN(e) / √d + b_e
    """

    hide_answers = False  # `encode` reads no facts

    def __init__(
        self, schema: Schema, dim: int, layers: int, input_dropout: float, dropout: float, fold: int, folds: int
    ) -> None:
        tables = Lookup(schema, dim, dim, 3 * dim, bias=True, init=partial(nn.init.normal_, std=0.02))
        nn.init.normal_(tables.role[:, :dim], mean=1)
        super().__init__(tables)
        self.fold, self.folds, self.withholding = fold, folds, True
        self.enter = nn.Sequential(nn.LayerNorm(dim), Dropout(input_dropout))
        self.layers = nn.Sequential(*(Layer(dim, dropout) for _ in range(layers)), nn.LayerNorm(dim), Dropout(dropout))
        self.leave = Linear(dim, dim)

    def kept_from(self, fact_keys: Tensor) -> Tensor:
        return fact_keys % self.folds == self.fold

    def encode(self, graph: Graph) -> Tables:
        tables, rows = self.encoder(graph), graph.rows
        if rows is None:
            return tables

        def read(table: Tensor, rows: Tensor) -> Tensor:
            return table[rows] * (rows != UNSEEN)[:, None]

        entity, bias = read(tables.entity, rows.entity), read(tables.bias, rows.entity)
        return Tables(entity, read(tables.relation, rows.relation), read(tables.role, rows.role), bias)

    def keys(self, entities: Tensor) -> Tensor:
        return nn.functional.layer_norm(entities, entities.shape[-1:])

    def query_vectors(self, tables: Tables, queries: list[Query]) -> Tensor:
        # The visible slots of all blocks lie end to end, so a step costs the same few calls whatever its arities.
        entity = torch.cat([query.entity.gather(1, query.visible_slots).flatten() for query in queries])
        role = torch.cat([query.role.gather(1, query.visible_slots).flatten() for query in queries])
        visible = torch.cat([torch.full_like(query.relation, query.arity - 1) for query in queries])
        asked = torch.cat([query.asked_role for query in queries])
        relation = tables.relation.index_select(0, torch.cat([query.relation for query in queries]))
        scale, shift, gate = tables.role.chunk(3, dim=1)

        row = torch.repeat_interleave(visible, output_size=len(role))
        slots = self.enter(tables.entities(entity)) * scale.index_select(0, role)
        total = torch.zeros_like(relation).index_add_(0, row, slots)
        x = total * visible.rsqrt()[:, None] + SHIFT * (shift.index_select(0, asked) + relation)
        return self.leave(self.layers(x) * (1 + GATE * gate.index_select(0, asked))) * x.shape[1] ** -0.5

    def loss(self, tables: Tables, batch: Batch, recipe_loss: Callable[[Tables, Batch], Tensor]) -> Tensor:
        if not self.withholding:
            return recipe_loss(tables, batch)
        row = batch.answer_row
        key = torch.cat([query_keys(query) for query in batch.queries])
        role = torch.cat([query.asked_role for query in batch.queries])
        shown = (~self.kept_from(filled_keys(key[row], role[row], batch.answer))).nonzero().squeeze(1)
        if not len(shown):
            return 0 * recipe_loss(tables, batch)
        return recipe_loss(tables, replace(batch, answer_row=row[shown], answer=batch.answer[shown]))
