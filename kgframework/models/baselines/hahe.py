from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from kgframework.facts import Graph, Schema
from kgframework.keys import fact_keys
from kgframework.models.base import ProductModel
from kgframework.models.baselines.gran import small_normal
from kgframework.models.blocks.layers import Dropout
from kgframework.models.blocks.masked import Layout, MaskedModel, all_pairs
from kgframework.models.features import lookup_or_features, softmax_by
from kgframework.models.presets import defaults_from
from kgframework.models.tables import Tables
from kgframework.tensors import scramble


class GraphAttention(nn.Module):
    """GATv2: y_t + ELU(Σ_s α_ts W x_s), with α_ts = softmax_s(a · LeakyReLU(W x_s + W' y_t)) in each head."""

    def __init__(self, dim: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.of_source, self.of_target = nn.Linear(dim, dim), nn.Linear(dim, dim, bias=False)
        nn.init.zeros_(self.of_source.bias)
        self.a = nn.Parameter(nn.init.xavier_uniform_(torch.empty(heads, dim // heads)))
        self.dropout = Dropout(dropout)

    def forward(self, sources: Tensor, source: Tensor, targets: Tensor, target: Tensor) -> Tensor:
        """The new `targets`, from the edges `source` [M] -> `target` [M]."""
        message = self.of_source(sources).index_select(0, source).unflatten(1, self.a.shape)  # [M, heads, c]
        pair = message + self.of_target(targets).index_select(0, target).view_as(message)
        logits = (nn.functional.leaky_relu(pair, 0.2) * self.a.to(pair.dtype)).sum(2)
        weight = self.dropout(softmax_by(target, len(targets), logits))
        received = torch.zeros_like(targets).index_add_(0, target, (message * weight[..., None]).flatten(1))
        return targets + nn.functional.elu(received)


class HypergraphAttention(nn.Module):
    """Attention from entities to their facts and back again, on about `hyperedges` facts that a hash picks."""

    def __init__(
        self, schema: Schema, dim: int, layers: int, heads: int, dropout: float, hyperedges: int, share: float
    ) -> None:
        super().__init__()
        # A step's answers leave a fixed graph. If most facts were read, having just lost one would mark an answer.
        self.hyperedges, self.share = hyperedges, 1.0 if schema.inductive else share
        self.tables = lookup_or_features(schema, entity=dim, role=dim, bias=True, init=small_normal)
        self.fact = nn.Parameter(small_normal(torch.empty(1, dim)))
        self.to_facts = nn.ModuleList(GraphAttention(dim, heads, dropout) for _ in range(layers))
        self.to_entities = nn.ModuleList(GraphAttention(dim, heads, dropout) for _ in range(layers))

    def forward(self, graph: Graph) -> Tables:
        tables, facts = self.tables(graph), graph.facts
        if (share := min(self.share, self.hyperedges / max(len(facts), 1))) < 1:
            facts = facts[scramble(fact_keys(facts)) % 2**24 < int(2**24 * share)]
        entity, fact = tables.entity, self.fact.expand(len(facts), -1)
        for to_facts, to_entities in zip(self.to_facts, self.to_entities, strict=True):
            fact = to_facts(entity, facts.entity, fact, facts.fact)
            entity = to_entities(fact, facts.fact, entity, facts.entity)
        return replace(tables, entity=entity)


class HAHE(MaskedModel, ProductModel):
    """HAHE (Luo et al., ACL 2023): attention over the hypergraph of facts, then a typed transformer within a fact.

        h ← h + ELU(GATv2(its entities))        e ← e + ELU(GATv2(its facts))

    The scorer is GRAN's with Q, K and V per kind of token, and 13 edge types that act on all three. Departures from
    the authors' code: all facts start from one vector, since a vector per fact cannot serve a new graph; the graph's
    share of the facts is picked by a hash, not from the top of the file; and a step's answers are left out of it.
    """

    @defaults_from("hahe")
    def __init__(
        self,
        schema: Schema,
        dim: int,
        heads: int,
        graph_layers: int,
        graph_dropout: float,
        hyperedges: int,
        graph_share: float,
        **scorer: Any,
    ) -> None:
        encoder = HypergraphAttention(schema, dim, graph_layers, heads, graph_dropout, hyperedges, graph_share)
        super().__init__(encoder, Layout(all_pairs(5), typed=True, twin_roles=False), dim, heads=heads, **scorer)
