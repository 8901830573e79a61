"""What a trained model reads and knows while it is asked: its training facts, and any support."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch

from kgframework.data.splits import distinct
from kgframework.errors import UserError
from kgframework.facts import UNSEEN, Dataset, EmbeddingIds, Facts, Graph
from kgframework.inference.questions import QueryParser
from kgframework.models.base import Model
from kgframework.names import Vocabulary

NEW_NAMES = "The models witness and metanir take new facts and names: train one of them, and use --support."


def reads_support(model: Model, dataset: Dataset) -> bool:
    """Whether facts and names that training never saw can reach the model."""
    return dataset.inductive or model.reads_support


def check_reads_support(model: Model, dataset: Dataset) -> None:
    if not reads_support(model, dataset):
        raise UserError(f"This model knows only what it was trained on, and cannot read support facts. {NEW_NAMES}")


def graph_over(dataset: Dataset, vocabulary: Vocabulary, facts: Facts) -> Graph:
    """`facts` for a model that was trained on `dataset` to read. `vocabulary` extends the dataset's."""
    sizes = len(vocabulary.entities), len(vocabulary.relations), len(vocabulary.roles)
    trained = dataset.train.entities, dataset.train.relations, dataset.train.roles
    if sizes == trained and not dataset.inductive:
        return Graph(facts, *sizes)
    ids = (torch.arange(size) for size in sizes)
    return Graph(
        facts, *sizes, EmbeddingIds(*(own.where(own < seen, UNSEEN) for own, seen in zip(ids, trained, strict=True)))
    )


@dataclass(frozen=True, eq=False)
class World:
    """Names, the graph that the model reads, and the facts that count as known. Only the graph is ever input."""

    vocabulary: Vocabulary
    graph: Graph
    known: Facts

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        """Train, and on inductive data the support of the test facts."""
        graph = dataset.train
        if dataset.inductive:
            facts = distinct(Facts.cat([graph.facts, dataset.test.graph.facts]))
            graph = graph_over(dataset, dataset.vocabulary, facts)
        return cls(dataset.vocabulary, graph, dataset.known)

    @classmethod
    def supported(cls, dataset: Dataset, vocabulary: Vocabulary, support: Facts) -> Self:
        """Train and `support`, which takes the place of the dataset's own."""
        graph = graph_over(dataset, vocabulary, distinct(Facts.cat([dataset.train.facts, support])))
        return cls(vocabulary, graph, Facts.cat([dataset.known, support]))

    @cached_property
    def parser(self) -> QueryParser:
        return QueryParser(self.known, self.vocabulary)

    @cached_property
    def graph_parser(self) -> QueryParser:
        """That of the graph alone: a relation that the model has never read is no answer."""
        return QueryParser(self.graph.facts, self.vocabulary)
