"""MetaNIR and its ablations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from kgframework.errors import unknown
from kgframework.facts import UNSEEN, EmbeddingIds, Graph, Query, Schema
from kgframework.models.blocks.layers import Dropout
from kgframework.models.blocks.masked import Layout, MaskedModel, all_pairs
from kgframework.models.features import Features, mean_by
from kgframework.models.metanir.overlaps import ENTITY_OVERLAPS, ROLE_OVERLAPS, Gate, Walks
from kgframework.models.presets import defaults_from
from kgframework.models.tables import Tables


@dataclass(frozen=True, eq=False, kw_only=True)
class Support(Tables):
    walks: Walks


class Update(nn.Module):
    """A layer of the role-aware hierarchical GNN (equations 5 to 7): entities to facts, and facts back to entities."""

    def __init__(self, dim: int, dropout: float) -> None:
        super().__init__()
        self.to_fact, self.to_entity, self.to_self, self.to_role = (nn.Linear(dim, dim) for _ in range(4))
        self.dropout = Dropout(dropout)

    def forward(self, graph: Graph, entity: Tensor, role: Tensor) -> tuple[Tensor, Tensor]:
        facts = graph.facts
        played = role.index_select(0, facts.role)  # [S, d]
        # A matrix commutes with a mean, so it is applied per fact and per entity instead of per slot.
        fact = self.to_fact(mean_by(facts.fact, len(facts), entity.index_select(0, facts.entity) - played)).tanh()
        heard = mean_by(facts.entity, graph.entities, self.dropout(fact).index_select(0, facts.fact) - played)
        return (self.dropout(self.to_entity(heard)) + self.to_self(entity)).tanh(), self.to_role(role).tanh()


class Encoder(nn.Module):
    def __init__(self, features: Features, dim: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.features = features
        self.updates = nn.ModuleList(Update(dim, dropout) for _ in range(layers))

    def forward(self, graph: Graph) -> Support:
        if self.training and graph.rows is None:
            graph = _partly_unseen(graph)
        tables = self.features(graph)
        entity, role = tables.entity, tables.role
        for update in self.updates:
            entity, role = update(graph, entity, role)
        return Support(entity.float(), tables.relation, role.float(), walks=Walks(graph))


def _partly_unseen(graph: Graph) -> Graph:
    """A fixed graph with up to 80% of its ids hidden as in a task, so that new names work after training on it too."""
    device = graph.facts.entity.device
    share = 0.8 * torch.rand((), device=device)

    def rows(count: int) -> Tensor:
        return torch.arange(count, device=device).masked_fill(torch.rand(count, device=device) < share, UNSEEN)

    return replace(graph, rows=EmbeddingIds(rows(graph.entities), rows(graph.relations), rows(graph.roles)))


class MetaNIR(MaskedModel):
    """MetaNIR (Wei et al., COLING 2025): features for unseen ids, a GNN over the support, and a transformer scorer.

        h_f = tanh(W_h mean_(r,e)∈f (e − r))      e' = tanh(W_e mean_(f,r)∋e (h_f − r) + W_s e)      r' = tanh(W_r r)
        score(c) = q · c + g(q) · [o; ReLU(W o)], with o the overlaps of c with the query

    q is `MaskedModel`'s output over the role and entity of every slot. The GNN follows the paper's equations where the
    authors' code departs from them, and all parts are trained. The published model has `overlaps=[]` and so only the
    first term. The second is our addition (see `overlaps.py`), which makes it `metanir_walks`.

    Table 4's ablations are `role_features=False`, `entity_features=False`, `graph_layers=0` and `tasks.hidden=[0,0]`.
    """

    reads_support = learns_from_tasks = True

    @defaults_from("metanir")
    def __init__(
        self,
        schema: Schema,
        dim: int,
        graph_layers: int,
        graph_dropout: float,
        role_features: bool,
        entity_features: bool,
        overlaps: Sequence[str],
        **scorer: Any,
    ) -> None:
        features = Features(schema, dim, role=dim, role_features=role_features, entity_features=entity_features)
        encoder = Encoder(features, dim, graph_layers, graph_dropout)
        super().__init__(encoder, Layout(all_pairs(6), typed=True, twin_roles=True), dim, **scorer)
        for name in overlaps:
            if name not in ENTITY_OVERLAPS:
                raise unknown("overlap", str(name), ENTITY_OVERLAPS)
        self.overlaps = list(overlaps)
        if overlaps:
            self.entity_gate, self.role_gate = Gate(dim, len(overlaps)), Gate(dim, ROLE_OVERLAPS)

    def queries_per_chunk(self, tables: Tables) -> int:
        return super().queries_per_chunk(tables) // 4  # a query has a column per overlap, and some over all facts

    def scores(self, tables: Tables, queries: list[Query], candidates: Tensor | None = None) -> Tensor:
        assert isinstance(tables, Support)
        vectors, keys = self.query_vectors(tables, queries), tables.entities(candidates)
        if not self.overlaps:
            return vectors @ keys.T

        def score(queries: list[Query], vectors: Tensor) -> Tensor:
            counts = tables.walks.of_entities(queries)
            overlaps = [counts[name].expand(len(tables.entity), len(vectors)) for name in self.overlaps]
            overlaps = overlaps if candidates is None else [overlap[candidates] for overlap in overlaps]
            return self.entity_gate(keys, vectors, overlaps)

        if len(vectors) <= 2 * self.queries_per_chunk(tables):
            return score(queries, vectors)
        # Counting again in the backward pass keeps a large step's memory to that of one chunk.
        return torch.cat(
            [checkpoint(score, *part, use_reentrant=False) for part in self._chunks(tables, queries, vectors)]
        )

    def answer_scores(self, tables: Tables, queries: list[Query], answers: Tensor) -> Tensor:
        return torch.cat(
            [self.scores(tables, chunk).gather(1, own) for chunk, own in self._chunks(tables, queries, answers)]
        )

    def _chunks(self, tables: Tables, queries: list[Query], rows: Tensor) -> Iterator[tuple[list[Query], Tensor]]:
        """The queries in chunks, each with its part of `rows` [B, ...]."""
        size = self.queries_per_chunk(tables)
        chunks = [query[start : start + size] for query in queries for start in range(0, len(query), size)]
        return zip(([chunk] for chunk in chunks), rows.split([len(chunk) for chunk in chunks]), strict=True)

    def role_scores(self, tables: Tables, queries: list[Query]) -> Tensor:
        assert isinstance(tables, Support)
        if not self.overlaps:
            return super().role_scores(tables, queries)
        return self.role_gate(tables.role, self.role_vectors(tables, queries), tables.walks.of_roles(queries))
