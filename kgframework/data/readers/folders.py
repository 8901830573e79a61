"""A dataset from one file, or from a folder whose file names say which split each holds."""

import re
from pathlib import Path
from unicodedata import normalize

import torch

from kgframework.data.assemble import assemble, split
from kgframework.data.named import MAX_ARITY, Numbering
from kgframework.data.readers.detect import ENOUGH, settle_format
from kgframework.data.readers.formats import read_facts
from kgframework.data.splits import among, distinct, holding, leans_on, spare
from kgframework.errors import UserError
from kgframework.facts import Dataset, Facts
from kgframework.names import Vocabulary

SUFFIXES = ("", ".txt", ".tsv", ".tab", ".csv", ".json", ".jsonl", ".ndjson")

# What a file holds, by its name. MaKEr's three files of test queries are read in this order.
_PARTS = {
    "train": "train(ing)?",
    "valid": "(valid|validation|val|dev)(_query)?",
    "test": "test(ing|_query)?",
    "test_query_uent": "test_query_uent",
    "test_query_urel": "test_query_urel",
    "test_query_uboth": "test_query_uboth",
    "support": "support",
    "aux": "aux",
    "msg": "msg",
    "valid_support": "(valid|validation|val|dev)_support",
    "test_support": "test_support",
}
_SHARED_SUPPORTS = ("support", "aux", "msg")


def find_parts(folder: Path) -> dict[str, Path]:
    """The folder's files of facts, by the part that each holds."""
    files = sorted(path for path in folder.iterdir() if path.is_file() and path.suffix.lower() in SUFFIXES)
    parts = {}
    for part, pattern in _PARTS.items():
        found = [path for path in files if re.fullmatch(f"(n-ary_)?{pattern}", path.stem, re.IGNORECASE)]
        if len(found) > 1:
            raise UserError(f"{folder} has two {part} files, {found[0].name} and {found[1].name}. Keep one.")
        if found:
            parts[part] = found[0]
    if "train" not in parts and not parts.keys() >= {"msg", "valid"}:
        holds = ", ".join(path.name for path in files[:10]) or "no text files"
        raise UserError(f"{folder} has no train file, such as train.txt. It holds {holds}. To split one file, name it.")
    shared = [parts[part].name for part in _SHARED_SUPPORTS if part in parts]
    if len(shared) > 1:
        raise UserError(f"{folder} has two support files, {shared[0]} and {shared[1]}. Keep one.")
    if "valid_support" in parts and not shared and "test_support" not in parts:
        raise UserError(f"{folder} has {parts['valid_support'].name}, but no test_support file.")
    return parts


def read_path(
    path: Path, format: str | None, valid: float = 0.1, test: float = 0.1, seed: int = 0, trusted: bool = False
) -> Dataset:
    """`valid` and `test` are the shares to hold out where no file does. A `trusted` format is not checked."""
    if not path.exists():
        raise UserError(f"There is no file or folder {path}.")
    files = find_parts(path) if path.is_dir() else {"train": path}
    first = "train" if "train" in files else "msg"
    read_as = format if trusted and format else settle_format(files[first], format)
    notes = [] if format else [f"The format was recognised as {read_as}."]
    if format is None and read_as == "triples":
        read_as = "statements"  # the same facts, and qualifiers may yet follow the rows that were sampled
    number = Numbering()
    parts = {part: number(read_facts(file, read_as)) for part, file in files.items()}
    if not len(parts[first]):
        raise UserError(f"{files[first]} holds no facts.")
    parts.setdefault("train", parts[first][:0])
    vocabulary = number.vocabulary
    notes += _lookalikes(vocabulary) + (_mixed_arities(vocabulary, parts["train"]) if read_as == "tuples" else [])
    if len(parts) == 1:
        return split(vocabulary, parts["train"], valid, test, seed, notes)
    tests = [parts.pop(part) for part in list(parts) if part.startswith("test") and part != "test_support"]
    if not sum(map(len, tests)):
        raise UserError(f"{path} has no test facts. Add a test file, or name one file to have it split.")
    return _from_parts(vocabulary, parts, Facts.cat(tests), valid, seed, notes)


def _from_parts(
    vocabulary: Vocabulary, parts: dict[str, Facts], test: Facts, share: float, seed: int, notes: list[str]
) -> Dataset:
    train, valid = parts["train"], parts.get("valid", test[:0])
    if (twice := among(valid, test)).any():
        notes.append(f"{int(twice.sum()):,} valid facts were also in test, and were taken out of valid.")
        valid = valid[~twice]
    shared = next((part for part in _SHARED_SUPPORTS if part in parts), None)
    inductive = shared or "test_support" in parts
    if not len(valid):
        valid, train = _carved(train, test, share, seed)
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


def _lookalikes(vocabulary: Vocabulary) -> list[str]:
    """Names that differ only in letter case, or in the form of a space or a letter, may be slips or may be meant."""
    pairs = []
    for names in (vocabulary.entities, vocabulary.relations):
        first: dict[str, str] = {}
        for name in names[:]:
            if (earlier := first.setdefault(normalize("NFKC", name).casefold(), name)) != name:
                pairs.append(f"{earlier!r} and {name!r}")
    return [f"{len(pairs):,} pairs of names look alike and are kept apart, such as {pairs[0]}."] if pairs else []


def _mixed_arities(vocabulary: Vocabulary, facts: Facts) -> list[str]:
    """A tuple that lost or gained a cell is still a tuple, so all that can be done is to point at it."""
    relation = torch.unique(facts.relation * (MAX_ARITY + 1) + facts.arity) // (MAX_ARITY + 1)
    mixed = [vocabulary.relations[index] for index in (relation.bincount() > 1).nonzero().squeeze(1).tolist()]
    return [f"{len(mixed):,} relations have tuples of several lengths, such as {mixed[0]!r}."] if mixed else []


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


def _carved(train: Facts, test: Facts, share: float, seed: int) -> tuple[Facts, Facts]:
    """Valid facts, and the rest of train."""
    if not 0 < share < 1:
        raise UserError(f"The valid share must lie between 0 and 1, not {share}.")
    own = distinct(train[~among(train, test)])
    valid = own[spare(own, seed)[: max(1, round(share * len(own)))].sort().values]
    if not len(valid):
        raise UserError("There are no valid facts, and train has none to spare. Add a valid file.")
    return valid, train[~among(train, valid)]
