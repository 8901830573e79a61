"""Counts that describe a dataset, and counts that show what may flatter or depress figures measured on it."""

import torch

from kgframework.data.splits import among, distinct, holding
from kgframework.facts import OBJECT, Dataset, Facts, Split

Counts = dict[str, dict[str, int]]  # by split, then by what is counted

_SAME_TRIPLE, _REVERSED = (
    "main triple is in train or support",
    "subject and object are linked the other way round there",
)


def statistics(dataset: Dataset) -> Counts:
    parts = {"train": dataset.train.facts}
    for name, split in (("valid", dataset.valid), ("test", dataset.test)):
        parts |= {f"{name} support": split.graph.facts, name: split.facts} if dataset.inductive else {name: split.facts}
    return {
        name: sizes(facts, dataset.schema.arities) for name, facts in (parts | {"all": distinct(dataset.known)}).items()
    }


def sizes(facts: Facts, arities: tuple[int, ...]) -> dict[str, int]:
    counts = {
        "facts": len(facts),
        "entities": len(facts.entity.unique()),
        "relations": len(facts.relation.unique()),
        "roles": len(facts.role.unique()),
        "largest arity": max(facts.arity.unique().tolist(), default=0),
    }
    for arity in arities:  # the long tail shares a row
        counts[f"arity {arity}" if arity < 7 else "arity 7+"] = int((facts.arity.clamp(max=7) == min(arity, 7)).sum())
    return counts


def audit(dataset: Dataset) -> Counts:
    """What remains after loading. The repeats and leaks that loading took out are counted in `dataset.notes`."""
    return {"valid": _audit(dataset.valid, dataset.train.facts), "test": _audit(dataset.test, dataset.train.facts)}


def leaks(dataset: Dataset) -> list[str]:
    """Notes on the test facts that the graph half gives away. A table's rows have no main triple to give."""
    if dataset.vocabulary.is_table:
        return []
    counts = _audit(dataset.test, dataset.train.facts)
    return [
        f"In {counts[leak]:,} of the {counts['facts']:,} test facts, the "
        f"{leak.replace('there', 'in train or support')}. Such leaks may flatter the metrics."
        for leak in (_SAME_TRIPLE, _REVERSED)
        if counts[leak]
    ]


def _audit(split: Split, train: Facts) -> dict[str, int]:
    facts = split.facts
    read = Facts.cat([train, split.graph.facts]) if split.graph.facts is not train else train
    triples, read_triples = _main_triples(facts), _main_triples(read)
    reversed_pairs = _pairs(triples, swap=True)
    marks = {
        _SAME_TRIPLE: among(triples, read_triples),
        _REVERSED: among(reversed_pairs, _pairs(read_triples)),
        "holds an entity that train lacks": holding(facts, ~torch.isin(facts.entity, train.entity)),
        "holds an entity that train and support lack": holding(facts, ~torch.isin(facts.entity, read.entity)),
        "has a relation that train lacks": ~torch.isin(facts.relation, train.relation),
    }
    if read is train:
        del marks["holds an entity that train and support lack"]
    counts = {"facts": len(facts), "repeats an earlier fact of the split": len(facts) - len(distinct(facts))}
    return counts | {name: int(marked.sum()) for name, marked in marks.items()}


def _main_triples(facts: Facts) -> Facts:
    main = facts.kind <= OBJECT
    arity = torch.full_like(facts.arity, 2)
    return Facts(facts.relation, arity, facts.role[main], facts.kind[main], facts.entity[main])


def _pairs(triples: Facts, swap: bool = False) -> Facts:
    """Subject and object alone, whatever the relation."""
    kind = OBJECT - triples.kind if swap else triples.kind
    return Facts(torch.zeros_like(triples.relation), triples.arity, kind, kind, triples.entity)
