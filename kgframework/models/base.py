"""The two ways to write a model. Losses, chunking, ranking and prediction are written once, on top of these."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol, runtime_checkable

import torch
from torch import Tensor, nn

from kgframework.facts import Batch, Graph, Query
from kgframework.keys import query_keys
from kgframework.models.tables import Embedded, Tables
from kgframework.tensors import find, spans


class Model(nn.Module):
    """An encoder, which turns a graph into tables of vectors, and a score of facts over those vectors.

    A subclass takes a `Schema` and plain keywords, passes its encoder up, and writes `score`. Where all candidates can
    be scored more cheaply than one by one, it writes `score_all` too. Higher scores are better. Parameters indexed by
    entity, relation or role belong in the encoder, so that the same score can sit on an inductive one.
    """

    pair_width = 4096  # roughly how many floats `score_all` holds per query and candidate
    chunk_floats = 2**24  # candidates are scored in chunks of about this many floats
    reads_facts = False  # true if the encoder passes messages: a training step then keeps its answers out of the graph
    reads_support = False  # true if facts that are given after training on a fixed graph count at once

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    # What a subclass writes

    def score(self, fact: Embedded) -> Tensor:
        """[B] The score of whole facts: their hidden slots hold the candidates."""
        raise NotImplementedError

    def score_all(self, query: Embedded, candidates: Tensor) -> Tensor:
        """[B, C] The score of each query with each of the vectors `candidates` [C, d]."""
        return self.score_each(query, candidates.expand(len(query), -1, -1))

    def score_each(self, query: Embedded, candidates: Tensor) -> Tensor:
        """[B, K] The score of each query with its own candidates [B, K, d]."""
        rows = torch.arange(len(query), device=candidates.device).repeat_interleave(candidates.shape[1])
        return self.score(query[rows].filled(candidates.flatten(0, 1))).view(candidates.shape[:2])

    def loss(self, tables: Tables, batch: Batch, recipe_loss: Callable[[Tables, Batch], Tensor]) -> Tensor:
        """The loss of a training step. A model with terms of its own adds them to the recipe's here."""
        return recipe_loss(tables, batch)

    def start_epoch(self, graph: Graph, epoch: int, epochs: int) -> None:
        """Called with the training graph before each epoch. What must survive a resume is kept in buffers."""

    def parts(self) -> list["Model"]:
        """The models that the recipe trains, side by side on the same batches. An ensemble lists its members."""
        return [self]

    def finish(self, graph: Graph, validate: Callable[[], float]) -> None:
        """Called once the best weights are back, to fit what rests on them. `validate` gives the validation MRR."""

    # What the framework calls

    def encode(self, graph: Graph) -> Tables:
        return self.encoder(graph)

    def encode_step(self, batch: Batch) -> Tables:
        """The tables of a training step. A task's graph comes without the facts that it asks about."""
        graph = batch.graph
        if self.reads_facts and batch.slots is not None:
            facts, asked = graph.facts, torch.cat([query_keys(query) for query in batch.queries])
            known = graph.index.known
            answering = facts.fact[known.slot[spans(*find(known.key, asked))[1]]]
            kept = torch.ones_like(facts.relation, dtype=torch.bool).index_fill_(0, answering, False)
            graph = replace(graph, facts=facts[kept])
        return self.encode(graph)

    def queries_per_chunk(self, tables: Tables) -> int:
        """How many queries to give `scores` at once: enough for a fast product, few enough to bound its result."""
        floats = 2**23 if tables.entity.is_cpu else 2**27
        return min(max(floats // len(tables.entity), 128), 2048)

    def scores(self, tables: Tables, queries: list[Query], candidates: Tensor | None = None) -> Tensor:
        """[B, C] Every query against the entities `candidates` [C], or against all."""
        vectors = tables.entities(candidates)

        def in_chunks(block: Embedded) -> Tensor:
            size = max(1, self.chunk_floats // (len(block) * self.pair_width))
            return torch.cat([self.score_all(block, chunk) for chunk in vectors.split(size)], dim=1)

        return _biased(torch.cat([in_chunks(block) for block in tables.embed(queries)]), tables.biases(candidates))

    def answer_scores(self, tables: Tables, queries: list[Query], answers: Tensor) -> Tensor:
        """[B, K] Every query against its own entities `answers` [B, K]."""
        vectors = tables.entities(answers).split([len(query) for query in queries])
        scores = [self.score_each(*pair) for pair in zip(tables.embed(queries), vectors, strict=True)]
        return _biased(torch.cat(scores), tables.biases(answers))


class ProductModel(Model):
    """A model whose score is linear in the hidden entity: query · key + bias. A subclass writes `query`."""

    def query(self, query: Embedded) -> Tensor:
        """[B, D] The vector that the answer's key should point along."""
        raise NotImplementedError

    def head(self, rows: Tensor) -> Tensor:
        """Last layers that all arities share: they run once, on the joined outputs of `query`."""
        return rows

    def keys(self, entities: Tensor) -> Tensor:
        """[..., d] -> [..., D] What candidates show to the product."""
        return entities

    def query_vectors(self, tables: Tables, queries: list[Query]) -> Tensor:
        return self.head(torch.cat([self.query(block) for block in tables.embed(queries)]))

    def scores(self, tables: Tables, queries: list[Query], candidates: Tensor | None = None) -> Tensor:
        keys = self.keys(tables.entities(candidates))
        return _product(self.query_vectors(tables, queries), keys, tables.biases(candidates))

    def answer_scores(self, tables: Tables, queries: list[Query], answers: Tensor) -> Tensor:
        keys = self.keys(tables.entities(answers))
        return _biased((keys * self.query_vectors(tables, queries)[:, None]).sum(-1), tables.biases(answers))


@runtime_checkable
class RanksRoles(Protocol):
    """A model that has this method is also measured on role prediction, when the data is inductive."""

    def role_scores(self, tables: Tables, queries: list[Query]) -> Tensor:
        """[B, roles] Every query, as made by `Query.asking_role`, against all roles."""


def _product(queries: Tensor, keys: Tensor, bias: Tensor | None) -> Tensor:
    """Ranking asks for oneDNN's float32 product: MKL's, which is torch's default, has 0.4 of its speed on AMD."""
    in_float32 = queries.dtype == keys.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    ranking = in_float32 and len(keys) > 0 and not torch.is_grad_enabled()
    if ranking and queries.is_cpu and torch.backends.mkldnn.is_available():
        return nn.functional.linear(queries.to_mkldnn(), keys, bias).to_dense()
    return nn.functional.linear(queries, keys, bias)


def _biased(scores: Tensor, bias: Tensor | None) -> Tensor:
    return scores if bias is None else scores + bias
