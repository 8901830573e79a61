"""All the facts of a file, a folder or a data frame, with no split."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any
from unicodedata import normalize

import torch
from torch import Tensor

from kgframework.data.named import MAX_ARITY, Numbering, as_sentence, decode
from kgframework.data.readers.cells import modelled
from kgframework.data.readers.convert import Conform, convert
from kgframework.data.readers.layout import follow, settle
from kgframework.data.readers.parts import find_parts
from kgframework.data.readers.rows import Rows
from kgframework.data.readers.sources import read_rows
from kgframework.data.readers.valued import valued
from kgframework.data.splits import holding
from kgframework.errors import UserError
from kgframework.facts import Facts
from kgframework.names import Names, Vocabulary
from kgframework.reading import Reading


@dataclass(frozen=True, eq=False)
class Part:
    """One file's facts, in its order and with its repeats, and where each came from."""

    facts: Facts
    row: Tensor  # [F] as a spreadsheet numbers the file, from 1 and with the header; in JSON, the object's number
    rows: Rows  # as they are spelled
    reading: Reading  # `columns[i]` is the role of column i, and `header[i]` its name in the row `header_row`
    frame: Any = None  # the data frame itself, if it is one

    def table(self) -> dict[int, list[str]]:
        """The file whole, by row number: every row and column as it is spelled, also those that made no fact."""
        numbers, width = torch.arange(min(1, int(self.rows.row[0])), self.rows.last + 1), self.rows.column.max()
        lines = (line + [""] * (int(width) + 1 - len(line)) for line in self.rows.lines(numbers))
        return dict(zip(numbers.tolist(), lines, strict=True))


@dataclass(frozen=True, eq=False)
class Source:
    vocabulary: Vocabulary  # with the values, and the settled reading
    parts: dict[str, Part]  # by the split that each file holds. One file, or a data frame, is "train"
    notes: list[str]

    @cached_property
    def facts(self) -> Facts:
        """Those of all parts, end to end."""
        return Facts.cat(part.facts for part in self.parts.values())


def read(source: Any, labels: Any = None, relation_labels: Any = None, **options: Any) -> Source:
    """`options` are those of `Reading`. The labels are files with a name and its display name on each row."""
    stated, number = Reading.of(**options), Numbering()
    folder = Path(source).expanduser() if isinstance(source, str | PathLike) else None
    if folder and not folder.exists():
        raise UserError(f"There is no file or folder {folder}.")
    files = find_parts(folder) if folder and folder.is_dir() else {"train": source}
    if all(isinstance(file, Path) and "2id" in file.name for file in files.values()) and not stated.columns:
        stated = replace(stated, columns=("subject", "object", "relation"))  # OpenKE's files

    notes: list[str] = []
    parts: dict[str, Part] = {}
    for name, file in files.items():
        rows, first = read_rows(file, stated.format), next(iter(parts.values()), None)
        cleaned, own = rows.cleaned(), list(rows.notes)
        reading = follow(cleaned, first.reading, number.vocabulary, own) if first else settle(cleaned, stated, own)
        parts[name] = _part(file, rows, cleaned, reading, number, own)
        notes += [note for note in own if note not in notes]
    first = next(iter(parts.values()))
    if not len(first.facts):
        raise UserError(" ".join([f"{first.rows.name} holds no facts.", *notes]))

    vocabulary, facts = valued(number.vocabulary, Facts.cat(p.facts for p in parts.values()), first.reading, notes)
    entities = facts.entity.split([part.facts.slots for part in parts.values()])
    parts = {k: replace(p, facts=replace(p.facts, entity=e)) for (k, p), e in zip(parts.items(), entities, strict=True)}
    if folder and folder.is_dir() and vocabulary.relations[0].isdecimal():
        labels = labels or next(folder.glob("entity2id.*"), None)
        relation_labels = relation_labels or next(folder.glob("relation2id.*"), None)
    vocabulary = _labelled(vocabulary, [part.rows for part in parts.values()], labels, relation_labels)

    fact = as_sentence(next(decode(facts[:1], vocabulary)), vocabulary)
    notes.insert(0, f"The format is {first.reading.format}, and the first fact reads {fact}.")
    notes += _slips(vocabulary, facts)
    return Source(vocabulary, parts, notes)


def read_like(
    source: Any, known: Vocabulary, conform: Conform, bad: dict[int, str] | None = None, **options: Any
) -> Source:
    """A further file or data frame, read as the one that gave `known`, whose names keep their ids.

    `options` overrule that reading. `conform` turns a fact's signature into one that the model knows. A file
    of questions comes with `bad`, which receives what is wrong with a row, by its number, in place of an error.
    """
    stated = Reading.of(**options)
    like = replace(known.reading, **{key: getattr(stated, key) for key, value in options.items() if value is not None})
    rows = read_rows(source, stated.format)
    cleaned, notes = rows.cleaned(), list(rows.notes)
    if stated.columns or stated.format in ("tuples", "triples", "statements"):
        stated = replace(stated, missing=like.missing, lists=like.lists, verbatim=like.verbatim)
        reading = settle(cleaned, stated, notes)
    else:
        reading = follow(
            cleaned, replace(like, table=like.table or stated.format == "table"), known, notes, bad is not None
        )
    number = Numbering(Vocabulary(Names(), known.relations, known.roles))
    part = _part(source, rows, cleaned, reading, number, notes, conform, bad)
    if (
        bad is not None and "?" in cleaned.words
    ):  # answers follow the order of the rows, so no question may be passed over
        spelled = number.vocabulary
        hidden = holding(part.facts, part.facts.entity == spelled.entities.ids.get("?", -1))
        hidden |= part.facts.relation == spelled.relations.ids.get("?", -1)
        wanted = cleaned.row[cleaned.word == cleaned.words.index("?")]
        for row in wanted[~torch.isin(wanted, part.row[hidden])].tolist():
            bad.setdefault(row, "a question needs a known cell, and a '?' in a column that the model has")
    vocabulary, facts = valued(number.vocabulary, part.facts, like, notes, known)
    return Source(_labelled(vocabulary, [rows]), {"train": replace(part, facts=facts)}, notes)


def _part(
    source: Any,
    rows: Rows,
    cleaned: Rows,
    reading: Reading,
    number: Numbering,
    notes: list[str],
    conform: Conform | None = None,
    bad: dict[int, str] | None = None,
) -> Part:
    """`conform` is given for a trained model's files, in which a '?' is never an empty cell."""
    if not len(cleaned.row):
        raise UserError(f"{rows.name} holds no facts.")
    cells, reading = modelled(cleaned, reading, notes, first=not number.vocabulary.roles, asked="?" if conform else "")
    facts, row = convert(cells, reading, number, conform, bad)
    made = row.bincount(minlength=cleaned.last + 1) > 0
    idle = cleaned.row[~made[cleaned.row] & (cleaned.row > reading.header_row)].unique_consecutive()
    if len(idle) and not (len(idle) == 1 and next(cleaned.lines(idle)) == [str(len(facts))]):  # a line that counts them
        notes.append(f"{len(idle):,} rows of {rows.name} make no fact and were passed over, from row {idle[0]} on.")
    if reading.columns and not reading.lists and reading.format != "tuples":
        listed = [word for word in cells.words if "|" in word or ";" in word]
        names = set(cells.words) if listed else set()
        if word := next((w for w in listed if names & {p.strip() for p in re.split("[|;]", w)} - {""}), None):
            mark = "|" if "|" in word else ";"
            notes.append(f"A cell such as {word[:60]!r} is one name. If it is a list, give --lists '{mark}'.")
    return Part(facts, row, rows, reading, None if isinstance(source, str | PathLike) else source)


def _labelled(vocabulary: Vocabulary, sources: list[Rows], labels: Any = None, of_relations: Any = None) -> Vocabulary:
    """One file of labels serves relations too, unless these are numbered as the entities are."""
    entities, others = vocabulary.entities, {*vocabulary.relations, *vocabulary.roles}
    given = {name: label for rows in sources for name, label in rows.labels.items()}
    given |= _label_file(labels, {*entities, *others}) if labels else {}
    shown = {name: label for name, label in given.items() if name in entities}
    numbered = any(name.isdecimal() for name in vocabulary.relations)
    for_others = {name: label for name, label in given.items() if name in others and not (numbered and shown)}
    for_others |= vocabulary.relation_labels | (_label_file(of_relations, others) if of_relations else {})
    return replace(vocabulary, labels=shown | vocabulary.labels, relation_labels=for_others)


def _label_file(path: Any, names: set[str]) -> dict[str, str]:
    """The name may stand in either column, as it does in `entities.dict` and in `entity2id.txt`."""
    rows = read_rows(str(path)).cleaned()
    numbers = rows.row.unique_consecutive()
    for row in rows.row[rows.column > 1][:1].tolist():
        raise rows.error(row, "expected a name and its display name, and found more cells")
    pairs = [line for line in rows.lines(numbers) if len(line) == 2]
    found = max(({p[c]: p[1 - c] for p in pairs if p[c] in names and p[1 - c]} for c in (0, 1)), key=len)
    if not found:
        raise UserError(f"No row of {path} holds a name of the dataset. Expected a name, then its display name.")
    return found


def _slips(vocabulary: Vocabulary, facts: Facts) -> list[str]:
    """What may be a slip or may be meant, so that all that can be done is to point at it."""
    pairs, notes = [], []
    for names in (vocabulary.entities, vocabulary.relations):
        first: dict[str, str] = {}
        for name in names[:]:
            if (earlier := first.setdefault(normalize("NFKC", name).casefold().rstrip("."), name)) != name:
                pairs.append(f"{earlier!r} and {name!r}")
    if pairs:
        notes.append(f"{len(pairs):,} pairs of names look alike and are kept apart, such as {pairs[0]}.")
    if vocabulary.reading.format == "tuples":
        relation = torch.unique(facts.relation * (MAX_ARITY + 1) + facts.arity) // (MAX_ARITY + 1)
        if mixed := [vocabulary.relations[index] for index in (relation.bincount() > 1).nonzero().squeeze(1).tolist()]:
            notes.append(f"{len(mixed):,} relations have tuples of several lengths, such as {mixed[0]!r}.")
    return notes
