"""From splits of facts to a `Dataset`: no leaks, train's names first, and a note of all that was changed."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace

import torch
from torch import Tensor

from kgframework.data.named import Numbering, from_tuple
from kgframework.data.splits import among, distinct, fair_split, holding, spare, without
from kgframework.errors import UserError
from kgframework.facts import UNSEEN, Dataset, EmbeddingIds, Facts, Graph, Split
from kgframework.names import Names, Vocabulary
from kgframework.tensors import first_places

Tuples = Iterable[Sequence[str]]

SPLIT_NOTE = "Split with seed"  # by which a stored run is known to have made its own split


def from_tuples(train: Tuples, valid: Tuples, test: Tuples, support: Tuples | None = None) -> Dataset:
    """A dataset from lists of `(relation, entity, ...)`. With `support`, which both splits read, it is inductive.

    >>> train = [("knows", "a", "b"), ("met", "a", "b", "c")]
    >>> dataset = from_tuples(train, [("knows", "b", "c")], [("knows", "c", "a")])
    >>> dataset.schema
    Schema(entities=3, relations=2, roles=5, arities=(2, 3), inductive=False)
    """
    number = Numbering()
    parts = [number(map(from_tuple, part)) for part in (train, valid, test, support or [])]
    supports = None if support is None else (parts[3], parts[3])
    return assemble(number.vocabulary, parts[0], parts[1], parts[2], supports)


def split(
    vocabulary: Vocabulary,
    facts: Facts,
    valid: float,
    test: float,
    seed: int,
    notes: Sequence[str] = (),
    fair: bool = False,
) -> Dataset:
    """Hold out these shares of the facts, or fewer if train would otherwise lose an entity, a relation or a role.

    `fair` asks for `fair_split`. The demo and the benchmarks keep the plain draw that their checksums pin.
    """
    if not (valid > 0 and test > 0 and valid + test < 1):
        raise UserError(f"The valid and test shares must be above 0 and add up to less than 1, not {valid} and {test}.")
    parts = fair_split(vocabulary, facts, valid, test, seed) if fair else _drawn(distinct(facts), valid, test, seed)
    notes, (_, in_valid, in_test), total = list(notes), map(len, parts), sum(map(len, parts))
    if not (in_valid and in_test):
        rare = vocabulary.roles[
            int(facts.role[facts.entity.bincount()[facts.entity] == 1].bincount(minlength=1).argmax())
        ]
        raise TooFewFacts(
            f"These {total:,} facts cannot be split: nearly every one holds a name that no other has, most often as "
            f"{rare!r}. Add facts, or leave out any column whose values never repeat."
        )
    if total < len(facts):
        notes.append(f"{len(facts) - total:,} repeated facts in the data count once.")
    notes.append(f"{SPLIT_NOTE} {seed}: {in_valid:,} valid and {in_test:,} test facts of {total:,}.")
    if (held := in_valid + in_test) < (wanted := round((valid + test) * total)):
        notes.append(f"{held:,} facts are held out instead of {wanted:,}, so that train keeps every name.")
    return _dataset(vocabulary, *parts, [], notes)


class TooFewFacts(UserError):
    """The facts were read, and cannot be split."""


def _drawn(facts: Facts, valid: float, test: float, seed: int) -> tuple[Facts, Facts, Facts]:
    held = spare(facts, seed)[: max(2, round((valid + test) * len(facts)))]
    in_test = min(max(1, round(len(held) * test / (valid + test))), len(held) - 1)
    return without(facts, held), facts[held[in_test:].sort().values], facts[held[:in_test].sort().values]


def assemble(
    vocabulary: Vocabulary,
    train: Facts,
    valid: Facts,
    test: Facts,
    supports: tuple[Facts, Facts] | None = None,
    notes: Sequence[str] = (),
) -> Dataset:
    """`supports` are the whole graphs that valid and test may read. Held-out facts keep their order, and all stay."""
    notes = list(notes)
    if repeats := len(train) - len(train := distinct(train)):
        notes.append(f"{repeats:,} repeated facts in train count once.")
    train = _sealed(train, "train", {"valid": valid, "test": test}, notes)
    graphs = []
    if supports:
        graphs.append(_sealed(distinct(supports[0]), "the valid support", {"valid": valid, "test": test}, notes))
        graphs.append(_sealed(distinct(supports[1]), "the test support", {"test": test}, notes))
    for name, facts in [("train", train), ("valid", valid), ("test", test), *(("support", g) for g in graphs)]:
        if not len(facts) and not (name == "train" and graphs):  # a model that needs no training can read the support
            raise UserError(" ".join([f"There are no {name} facts.", *notes]))
    return _dataset(vocabulary, train, valid, test, graphs, notes)


def _dataset(
    vocabulary: Vocabulary, train: Facts, valid: Facts, test: Facts, graphs: list[Facts], notes: list[str]
) -> Dataset:
    vocabulary, (train, valid, test, *graphs) = renumbered(vocabulary, [train, valid, test, *graphs])
    sizes = len(vocabulary.entities), len(vocabulary.relations), len(vocabulary.roles)
    seen = len(train.entity.bincount()), len(train.relation.bincount()), len(train.role.bincount())
    checksum = _checksum(vocabulary, [train, valid, test, *graphs])
    new = [int(holding(facts, facts.entity >= seen[0]).sum()) for facts in (valid, test)]
    if any(new):
        notes.append(f"{new[0]:,} valid and {new[1]:,} test facts hold an entity that train lacks; all are ranked.")
    new = [int((facts.relation >= seen[1]).sum()) for facts in (valid, test)]
    if any(new):
        notes.append(f"{new[0]:,} valid and {new[1]:,} test facts have a relation that train lacks; all are ranked.")
    values, table = vocabulary.values, vocabulary.is_table
    if not graphs:
        graph = Graph(train, *sizes, None, values, table)
        return Dataset(vocabulary, graph, Split(graph, valid), Split(graph, test), checksum, tuple(notes))

    rows = EmbeddingIds(
        *(torch.arange(size).where(torch.arange(size) < n, UNSEEN) for size, n in zip(sizes, seen, strict=True))
    )

    def held_out(support: Facts, facts: Facts) -> Split:
        candidates = torch.cat([support.entity, facts.entity]).bincount(minlength=sizes[0]) > 0
        return Split(Graph(support, *sizes, rows, values, table), facts, candidates)

    splits = held_out(graphs[0], valid), held_out(graphs[1], test)
    graph = Graph(train, *seen, None, None if values is None else values[: seen[0]], table)
    return Dataset(vocabulary, graph, *splits, checksum, tuple(notes))


def _sealed(facts: Facts, name: str, held_out: dict[str, Facts], notes: list[str]) -> Facts:
    for split_name, held in held_out.items():
        leaked = among(facts, held)
        if leaked.any():
            notes.append(f"{int(leaked.sum()):,} {split_name} facts were also in {name}, and were taken out of it.")
            facts = facts[~leaked]
    return facts


def renumbered(vocabulary: Vocabulary, parts: list[Facts], by_name: bool = False) -> tuple[Vocabulary, list[Facts]]:
    """Ids in the order in which the parts first use them, or in that of their names. Unused names are left out."""

    def renumber(names: Names, columns: list[Tensor]) -> tuple[Names, Tensor, Tensor]:
        used = torch.cat(columns)
        old = used[first_places(used)]
        if by_name:
            old = torch.tensor(sorted(old.tolist(), key=names.__getitem__), dtype=torch.long)
        new = torch.empty(len(names), dtype=torch.long).index_copy_(0, old, torch.arange(len(old)))
        return Names(map(names.__getitem__, old.tolist())), new, old

    entities, entity, old = renumber(vocabulary.entities, [part.entity for part in parts])
    relations, relation, _ = renumber(vocabulary.relations, [part.relation for part in parts])
    roles, role, _ = renumber(vocabulary.roles, [part.role for part in parts])
    parts = [Facts(relation[p.relation], p.arity, role[p.role], p.kind, entity[p.entity]) for p in parts]
    values = None if vocabulary.values is None else vocabulary.values[old]
    return replace(vocabulary, entities=entities, relations=relations, roles=roles, values=values), parts


def _checksum(vocabulary: Vocabulary, parts: list[Facts]) -> str:
    names = [names[:] for names in (vocabulary.entities, vocabulary.relations, vocabulary.roles)]
    digest = hashlib.sha256(json.dumps([names, [len(part) for part in parts]]).encode())
    for part in parts:
        for column in fields(part):
            digest.update(getattr(part, column.name).numpy().astype("<i4").data)
    return digest.hexdigest()[:16]
