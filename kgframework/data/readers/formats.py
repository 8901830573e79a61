"""Reading the five formats into named facts."""

import json
import re
from collections.abc import Callable, Container, Iterator, Sequence
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any
from unicodedata import normalize

from kgframework.data.named import NamedFact, from_record, from_statement, from_tuple
from kgframework.data.readers.text import SAMPLE, Row, bad_line, opened, read_rows
from kgframework.errors import unknown

FORMATS = {
    "tuples": "a relation, then its entities",
    "triples": "head, relation, tail",
    "statements": "subject, relation, object, then pairs of qualifier and value",
    "json": 'objects from role to value, such as {"winner": "Curie", "year": "1903"}',
    "table": "a header row of roles, then a fact on each row",
}

# Headers that name the columns of tuples, triples or statements, where those of a table name roles.
_RELATION_WORD = re.compile(r"(relation|predicate|property|rel|r|p)[ _]?(id|name|type)?", re.IGNORECASE)
_OTHER_WORD = re.compile(
    r"(head|tail|subject|object|source|target|from|to|entity|arg|argument|qualifier|key|value|[ehtsoqkv])"
    r"[ _]?(id|name|entity|key|value|relation)?[ _]?\d*",
    re.IGNORECASE,
)


def read_facts(path: Path, format: str, relations: Container[str] = ()) -> Iterator[NamedFact]:
    """The facts of a file in their order. A bad one is reported with its line and the form expected."""
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    build: Callable[[Any], NamedFact]
    rows: Iterator[tuple[int, Any]]
    if format == "json":
        rows, build = _json_objects(path), _from_json
    elif format == "table":
        rows, build = _table(path)
    else:
        rows, build = _body(path, format, relations), _BUILDERS[format]
    for line, row in rows:
        try:
            if format in _BUILDERS and "" in row:
                raise ValueError(f"cell {row.index('') + 1} is empty")
            yield build(row)
        except ValueError as error:
            lone = format != "json" and len(row) == 1
            problem = f"{row[0][:40]!r} is one cell, with no tabs, commas or semicolons" if lone else error
            raise bad_line(path, line, f"{problem}. The format '{format}' expects {FORMATS[format]}") from None


def _from_triple(cells: Sequence[str]) -> NamedFact:
    if len(cells) != 3:
        raise ValueError(f"a triple has 3 cells, and this has {len(cells)}")
    return from_statement(cells)


_BUILDERS = {"tuples": from_tuple, "triples": _from_triple, "statements": from_statement}


def relation_column(header: Sequence[str]) -> int | None:
    """Where a header such as `head, relation, tail` puts the relation; None for any other row."""
    found = [column for column, cell in enumerate(header) if not _OTHER_WORD.fullmatch(cell)]
    if len(header) < 3 or len(found) != 1 or not _RELATION_WORD.fullmatch(header[found[0]]):
        return None
    # Toy facts such as `r e1 e2` are spelled with single letters too.
    return found[0] if len(header[found[0]]) > 1 or "".join(header).lower() in ("hrt", "spo") else None


def numbered(values: Sequence[str]) -> bool:
    """Whether a column looks like ids of facts: all different, and alike but for a number.

    >>> numbered([f"fact{n}" for n in range(20)]), numbered(["P1", "P2", "P1"] * 9)
    (True, False)
    """
    stems = {value.rstrip("0123456789") for value in values}
    return len(set(values)) == len(values) >= 10 and len(stems) == 1


def _body(path: Path, format: str, relations: Container[str]) -> Iterator[Row]:
    """The rows without a header that names the format's own columns, and without ids in front of tuples."""
    rows = read_rows(path)
    sample = list(islice(rows, SAMPLE))
    if sample and (column := relation_column(sample[0][1])) is not None:
        line, _ = sample.pop(0)
        if column != (0 if format == "tuples" else 1):
            problem = f"the header puts the relation in column {column + 1}"
            raise bad_line(path, line, f"{problem}, but the format '{format}' expects {FORMATS[format]}")
    # Relations that are known already may look like ids too, as in P1, P2, P3...
    if format == "tuples" and _has_fact_ids([cells for _, cells in sample]) and sample[0][1][0] not in relations:
        return ((line, cells[1:] or cells) for line, cells in chain(sample, rows))
    return chain(sample, rows)


def _has_fact_ids(rows: list[list[str]]) -> bool:
    """Ids, one to a row, before a column that repeats as relations do."""
    if not numbered([cells[0] for cells in rows]) or min(map(len, rows)) < 4:
        return False
    return len({cells[1] for cells in rows}) <= len(rows) / 2


def below_title(rows: Iterator[Row]) -> Iterator[Row]:
    return dropwhile(lambda row: sum(map(bool, row[1])) < 2, rows)


def _table(path: Path) -> tuple[Iterator[Row], Callable[[list[str]], NamedFact]]:
    rows = below_title(read_rows(path))
    line, header = next(rows, (0, []))
    roles = [cell.lower() for cell in header]

    def build(cells: list[str]) -> NamedFact:
        for column, cell in enumerate(cells):
            if cell and (column >= len(roles) or not roles[column]):
                raise ValueError(f"column {column + 1} holds {cell!r}, but has no name in the header on line {line}")
        if cells[0].lower() == roles[0] and [cell.lower() for cell in cells] == roles:
            raise ValueError("the header comes a second time")
        return from_record((role, cell) for role, cell in zip(roles, cells, strict=False) if cell)

    return rows, build


def is_json(path: Path) -> bool:
    with opened(path) as file:
        return path.suffix.lower() in (".json", ".jsonl") or bool(re.match(r'\s*(\[\s*)?\{\s*"', file.read(4096)))


def _json_objects(path: Path) -> Iterator[tuple[int, Any]]:
    """Objects one after another, or in one list. Each comes as its pairs, and numbers keep their spelling."""
    with opened(path) as file:
        text = file.read().rstrip()
    decoder = json.JSONDecoder(object_pairs_hook=tuple, parse_int=str, parse_float=str, parse_constant=lambda _: None)
    gap = re.compile(r"[\s,]*")
    listed = text.lstrip().startswith("[") and text.endswith("]")
    position, end = (text.index("[") + 1, len(text) - 1) if listed else (0, len(text))
    line, counted = 1, 0
    while (skipped := gap.match(text, position)) and (start := skipped.end()) < end:
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, position = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise bad_line(path, error.lineno, f"this is not JSON ({error.msg} at column {error.colno})") from None
        except RecursionError:
            raise bad_line(path, line, "the JSON is nested too deeply") from None
        yield line, value


def _from_json(record: Any) -> NamedFact:
    if not isinstance(record, tuple):
        raise ValueError("this is not an object")
    pairs = []
    for role, values in record:
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, list | tuple):
                raise ValueError(f"the value of {role!r} is not a name or a list of names")
            name = json.dumps(value) if isinstance(value, bool) else (value or "").strip()
            if name:
                pairs.append((normalize("NFC", role.strip()), normalize("NFC", name)))
    stated = next((pair for pair in pairs if pair[0] == "N" and pair[1].isdecimal()), None)  # WikiPeople's arity
    if stated:
        pairs.remove(stated)
        if stated[1] != str(len(pairs)):
            raise ValueError(f"'N' gives the arity as {stated[1]}, and the fact holds {len(pairs)} entities")
    return from_record(pairs)
