"""The base classes of models. Losses, chunking, ranking and prediction are written once, on top of these."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from kgframework.facts import Batch, Graph, Query, Schema
from kgframework.kernels import linear
from kgframework.keys import query_keys
from kgframework.models.tables import Embedded, Lookup, Tables
from kgframework.tensors import find, spans


class Chances(NamedTuple):
    """The K likeliest answers to each of B queries, in no order. Answers that the graph holds are not among them."""

    entity: Tensor  # [B, K]
    score: Tensor  # [B, K] as `scores` gives them; -inf where a row has fewer than K
    probability: Tensor  # [B, K] that the fact is true, given that somebody had a reason to ask
    unprompted: Tensor  # [B, K] the same for a query that was made up in a search for missing facts
    reasons: Callable[[Tensor, int], tuple[Tensor, ...]] | None  # (answer [B], most) -> rows, facts, strengths
    all_scores: Callable[[], Tensor]  # [B, N] of every entity, and far below all others for one that the graph holds


class Model(nn.Module):
    """An encoder, which turns a graph into tables of vectors, and a score of facts over those vectors.

    A subclass takes a `Schema` and plain keywords, passes its encoder up, and writes `score`. Where all candidates can
    be scored more cheaply than one by one, it writes `score_all` too. Higher scores are better. Parameters indexed by
    entity, relation or role belong in the encoder, so that the same score can sit on an inductive one.
    """

    pair_width = 4096  # roughly how many floats `score_all` holds per query and candidate
    chunk_floats = 2**24  # candidates are scored in chunks of about this many floats
    hide_answers = True  # whether the facts that a training step asks about are kept out of the encoder's graph

    # What else a model can do. Each is off here, and a subclass declares it by overriding it.
    reads_support = False  # facts and names that are given after training on a fixed graph count at once
    learns_from_tasks = False  # on a large fixed graph too, where reading all facts in every step would take long
    explain: Callable[[Tables, Query, int], list[tuple[int, float]]] | None = None  # an answer's facts and their shares
    role_scores: Callable[[Tables, list[Query]], Tensor] | None = None  # [B, roles] for `Query.asking_role` queries
    # (tables, queries, without [B], include [B]): a fact of the graph to leave out, and an entity to list, or NONE.
    chances: Callable[..., Chances] | None = None
    estimates: Callable[[Tables, list[Query]], Tensor] | None = None  # [B, 3] a value and its 80% interval, or NaN

    schema: Schema  # the constructor's arguments, from which a saved model is built again
    arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, schema: Any = None, *arguments: Any, **keywords: Any) -> Self:
        model = super().__new__(cls)
        vars(model).update(schema=schema, arguments=(arguments, keywords))
        return model

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder
        self._logged: dict[str, tuple[Tensor | float, int]] = {}  # a sum and a count for each name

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

    def log(self, name: str, value: Tensor | float) -> None:
        """Call this from `loss`, and the mean of `value` over each epoch is logged as train/NAME."""
        total, count = self._logged.get(name, (0.0, 0))
        self._logged[name] = total + (value.detach().float() if isinstance(value, Tensor) else value), count + 1

    # What the framework calls

    def take_logged(self) -> dict[str, float]:
        logged, self._logged = self._logged, {}
        return {name: float(total) / count for name, (total, count) in logged.items()}

    def encode(self, graph: Graph) -> Tables:
        return self.encoder(graph)

    def encode_step(self, batch: Batch) -> Tables:
        """The tables of a training step. A task's graph comes without the facts that it asks about."""
        graph = batch.graph
        reads_facts = type(self.encoder) is not Lookup or type(self).encode is not Model.encode
        if self.hide_answers and reads_facts and batch.slots is not None:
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


class Product(NamedTuple):
    """The factors of the scores of some queries."""

    rows: Tensor  # [B] ascending
    query: Tensor  # [B, D]
    keys: Tensor  # [C, D]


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

    def products(self, tables: Tables, queries: list[Query], candidates: Tensor | None) -> list[Product]:
        """One for all rows, unless a model shows the candidates differently to some."""
        query = self.query_vectors(tables, queries)
        return [Product(torch.arange(len(query), device=query.device), query, self.keys(tables.entities(candidates)))]

    def scores(self, tables: Tables, queries: list[Query], candidates: Tensor | None = None) -> Tensor:
        products, bias = self.products(tables, queries, candidates), tables.biases(candidates)
        parts = [linear(product.query, product.keys, bias) for product in products]
        return parts[0] if len(parts) == 1 else torch.cat(parts)[torch.cat([p.rows for p in products]).argsort()]

    def answer_scores(self, tables: Tables, queries: list[Query], answers: Tensor) -> Tensor:
        keys = self.keys(tables.entities(answers))
        return _biased((keys * self.query_vectors(tables, queries)[:, None]).sum(-1), tables.biases(answers))


class Ensemble(Model):
    """A model whose members are trained side by side on the same batches, and then combined."""

    def parts(self) -> list[Model]:
        raise NotImplementedError

    def finish(self, graph: Graph, validate: Callable[[], float]) -> None:
        """Called once the best weights are restored, to fit what depends on them. `validate` gives the valid MRR."""


def members(model: Model) -> list[Model]:
    """The models that the recipe trains."""
    return model.parts() if isinstance(model, Ensemble) else [model]


def _biased(scores: Tensor, bias: Tensor | None) -> Tensor:
    return scores if bias is None else scores + bias
