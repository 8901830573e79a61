"""A graph with its names: what a trained model reads."""

from dataclasses import dataclass, replace
from typing import Self

import torch

from kgframework.data.assemble import renumbered
from kgframework.data.splits import among, distinct
from kgframework.facts import UNSEEN, Dataset, EmbeddingIds, Facts, Graph, Schema
from kgframework.keys import fact_keys
from kgframework.names import Names, Vocabulary
from kgframework.tensors import NONE


@dataclass(frozen=True, eq=False)
class KnowledgeGraph:
    """Names, their values, and facts over their ids. It never changes: `add` and `remove` return new graphs."""

    vocabulary: Vocabulary
    facts: Facts

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        """The training facts, and on inductive data the support of the test facts. No held-out fact is in it."""
        facts = dataset.train.facts
        if dataset.inductive:
            facts = distinct(Facts.cat([facts, dataset.test.graph.facts]))
        return cls(dataset.vocabulary, facts)

    def add(self, other: "KnowledgeGraph") -> Self:
        """This graph and the facts of `other`, matched by name. Every name keeps its id, and new ones follow."""
        other = other.renumbered(self.vocabulary)
        return type(self)(other.vocabulary, distinct(Facts.cat([self.facts, other.facts])))

    def remove(self, other: "KnowledgeGraph") -> Self:
        """This graph without the facts of `other`, matched by name. All names stay."""
        return replace(self, facts=self.facts[~among(self.facts, other.renumbered(self.vocabulary).facts)])

    def with_entities(self, new: dict[str, float]) -> Self:
        """The same facts, and further entities that none of them holds, each with its value or NaN."""
        values = torch.tensor(list(new.values()), dtype=torch.float64)
        named = Vocabulary(Names(new), Names(), Names(), values=None if values.isnan().all() else values)
        return replace(self, vocabulary=type(self)(named, self.facts[:0]).renumbered(self.vocabulary).vocabulary)

    def canonical(self) -> Self:
        """Ids and order that depend only on the set of facts, and so do the samples of evidence that a model draws."""
        vocabulary, [facts] = renumbered(self.vocabulary, [self.facts], by_name=True)
        if vocabulary.is_table != self.vocabulary.is_table:  # records among statements: the first relation decides
            vocabulary, facts = self.vocabulary, self.facts
        keys, which = fact_keys(facts).unique(return_inverse=True)
        first = torch.full_like(keys, len(facts)).scatter_reduce_(0, which, torch.arange(len(facts)), "amin")
        return type(self)(vocabulary, facts[first])

    def renumbered(self, vocabulary: Vocabulary) -> Self:
        """The same facts under the ids of `vocabulary`, which is extended by the names that it lacks."""
        own = self.vocabulary
        entities, relations, roles = (
            Names([*names, *new]) if (new := [name for name in others if name not in names]) else names
            for names, others in zip(_sorts(vocabulary), _sorts(own), strict=True)
        )
        values = None
        if own.values is not None or vocabulary.values is not None:
            values = torch.full((len(entities),), torch.nan, dtype=torch.float64)
            if own.values is not None:
                values[[entities.ids[name] for name in own.entities]] = own.values
            if vocabulary.values is not None:
                values[: len(vocabulary.values)] = vocabulary.values
        labels, of_relations = own.labels | vocabulary.labels, own.relation_labels | vocabulary.relation_labels
        extended = replace(vocabulary, entities=entities, relations=relations, roles=roles)
        return type(self)(
            replace(extended, labels=labels, relation_labels=of_relations, values=values), self.facts_in(extended)
        )

    def facts_in(self, vocabulary: Vocabulary) -> Facts:
        """The facts under the ids of `vocabulary`, with NONE for a name that it lacks. Its size does not matter."""
        entity, relation, role = (
            torch.tensor([names.ids.get(name, NONE) for name in own] + [NONE])  # the last keeps HIDDEN ids hidden
            for own, names in zip(_sorts(self.vocabulary), _sorts(vocabulary), strict=True)
        )
        facts = self.facts
        return replace(facts, relation=relation[facts.relation], role=role[facts.role], entity=entity[facts.entity])

    def model_input(self, schema: Schema) -> Graph:
        """The graph for a model that was built for `schema`. The first ids are those that it was trained with."""
        entities, relations, roles = sizes = tuple(map(len, _sorts(self.vocabulary)))
        trained, rows = (schema.entities, schema.relations, schema.roles), None
        if sizes != trained or schema.inductive:
            ids = map(torch.arange, sizes)
            rows = EmbeddingIds(*(own.where(own < seen, UNSEEN) for own, seen in zip(ids, trained, strict=True)))
        return Graph(self.facts, entities, relations, roles, rows, self.vocabulary.values, self.vocabulary.is_table)


def _sorts(vocabulary: Vocabulary) -> tuple[Names, Names, Names]:
    return vocabulary.entities, vocabulary.relations, vocabulary.roles
