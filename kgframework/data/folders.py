"""A dataset from what was read: one file is split, and the files of a folder say which facts are held out."""

from dataclasses import replace

import torch

from kgframework.data.assemble import assemble, split
from kgframework.data.audit import leaks
from kgframework.data.readers.parts import SHARED_SUPPORTS
from kgframework.data.readers.rows import ENOUGH
from kgframework.data.splits import among, distinct, fair_split, holding, leans_on, spare
from kgframework.errors import UserError
from kgframework.facts import Dataset, Facts
from kgframework.names import Vocabulary


def from_parts(
    vocabulary: Vocabulary, parts: dict[str, Facts], notes: list[str], valid: float, test: float, seed: int
) -> Dataset:
    """`valid` and `test` are the shares to hold out where no file does."""
    if "train" not in parts and {"msg", "valid"} <= parts.keys():  # for models that need no training
        parts["train"] = parts["msg"][:0]
    if "train" not in parts:
        raise UserError("The folder has no train file, such as train.txt. To split one file, name it.")
    if len(parts) == 1:
        return split(vocabulary, parts["train"], valid, test, seed, notes, fair=not vocabulary.reading.verbatim)
    tests = [parts.pop(part) for part in list(parts) if part.startswith("test") and part != "test_support"]
    if not sum(map(len, tests)):
        raise UserError("The folder has no test facts. Add a test file, or name one file to have it split.")
    dataset = _from_parts(vocabulary, parts, Facts.cat(tests), valid, seed, notes)
    return dataset if vocabulary.reading.verbatim else replace(dataset, notes=(*dataset.notes, *leaks(dataset)))


def _from_parts(
    vocabulary: Vocabulary, parts: dict[str, Facts], test: Facts, share: float, seed: int, notes: list[str]
) -> Dataset:
    train, valid = parts["train"], parts.get("valid", test[:0])
    if (twice := among(valid, test)).any():
        notes.append(f"{int(twice.sum()):,} valid facts were also in test, and were taken out of valid.")
        valid = valid[~twice]
    shared = next((part for part in SHARED_SUPPORTS if part in parts), None)
    inductive = shared or "test_support" in parts
    if not len(valid):
        valid, train = _carved(vocabulary, train, test, share, seed)
        notes.append(f"For want of valid facts, {len(valid):,} were taken out of train with seed {seed}.")
        parts["valid_support"] = train
    if not inductive:
        _check_connected(train, test)
        return assemble(vocabulary, train, valid, test, notes=notes)

    def graph(name: str, facts: Facts) -> Facts:
        if f"{name}_support" in parts:
            support, added = parts[f"{name}_support"], False
        elif shared:
            support = parts[shared]
            added = shared == "aux" or (shared == "support" and leans_on(train, support, facts))
        else:
            support, added = train, False
        if added:
            notes.append(f"The {name} facts are predicted from train and {shared} together.")
            support = Facts.cat([train, support])
        return support

    return assemble(vocabulary, train, valid, test, (graph("valid", valid), graph("test", test)), notes)


def _check_connected(train: Facts, test: Facts) -> None:
    if len(test) < ENOUGH:
        return
    if not torch.isin(test.relation, train.relation).any():
        raise UserError("No test fact has a relation that train has. Give both files the same columns and format.")
    if holding(test, ~torch.isin(test.entity, train.entity)).all():
        raise UserError(
            "Every test fact holds an entity that train lacks. If the files number their facts, remove those ids. "
            "If the entities are meant to be new, add a support file with other facts about them."
        )


def _carved(vocabulary: Vocabulary, train: Facts, test: Facts, share: float, seed: int) -> tuple[Facts, Facts]:
    """Valid facts, and the rest of train."""
    if not 0 < share < 1:
        raise UserError(f"The valid share must lie between 0 and 1, not {share}.")
    own = distinct(train[~among(train, test)])
    if vocabulary.reading.verbatim:
        valid = own[spare(own, seed)[: max(1, round(share * len(own)))].sort().values]
    else:
        valid = fair_split(vocabulary, own, share, 0, seed)[1]
    if not len(valid):
        raise UserError("There are no valid facts, and train has none to spare. Add a valid file.")
    return valid, train[~among(train, valid)]
