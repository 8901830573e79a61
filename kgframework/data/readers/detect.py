"""Telling a file's format from clear evidence, and catching a stated format that the file contradicts."""

from collections import Counter
from itertools import islice
from pathlib import Path

from kgframework.data.readers.formats import FORMATS, below_title, is_json, numbered, relation_column
from kgframework.data.readers.text import SAMPLE, bad_line, read_rows
from kgframework.errors import UserError, unknown
from kgframework.names import Vocabulary

Cells = list[list[str]]

ENOUGH = 20  # rows from which the look of a file may overrule its user


def settle_format(path: Path, stated: str | None = None) -> str:
    """The format in which to read a file of training facts."""
    if stated is not None and stated not in FORMATS:
        raise unknown("format", str(stated), FORMATS)
    if stated == "json" or (stated is None and is_json(path)):
        return "json"
    if is_json(path):
        raise UserError(f"{path} holds JSON, not {stated}. Set dataset.format=json.")
    line, rows = _sample(path)
    if not rows:
        raise UserError(f"{path} holds no facts: no line has cells parted by tabs, commas or semicolons.")
    if stated == "table":
        return _checked_table(path, line, rows)
    if (column := relation_column(rows[0])) is not None:
        return stated or ("tuples" if column == 0 else "statements")

    alone = _alone(rows)
    named_header = relation_column(rows[0][:3]) is not None
    if named_header or (alone[0] and len(rows) >= ENOUGH and sum(alone[1:]) <= len(rows) / 100):
        if stated:
            advice = "Remove it, or set dataset.format=table if it names roles. If it is a fact, move it further down"
            raise bad_line(path, line, f"{', '.join(rows[0])} looks like a header. {advice}")
        if named_header or not _evident_format(rows[1:], by_counts=False):
            return _checked_table(path, line, rows)

    evident = _evident_format(rows)
    if stated is None:
        if evident and not alone[0]:
            return evident
        ids = " If its first column holds ids of facts, remove it." if numbered([cells[0] for cells in rows]) else ""
        choices = "".join(f"\n  {name:<12}{form}" for name, form in FORMATS.items())
        raise UserError(f"Cannot tell the format of {path}.{ids} Set dataset.format to one of:{choices}")
    if evident and (stated == "tuples") != (evident == "tuples") and len(rows) >= ENOUGH:
        raise UserError(
            f"{path} does not look like {stated} ({FORMATS[stated]}): its relations are in column "
            f"{1 if evident == 'tuples' else 2}. Set dataset.format={evident}."
        )
    return stated


def format_like(path: Path, vocabulary: Vocabulary) -> str:
    """The format of a further file for a model that was trained with `vocabulary`."""
    if is_json(path):
        return "json"
    format, (line, rows) = native_format(vocabulary), _sample(path)
    if not rows:
        return format
    is_role = [cell.lower() in vocabulary.roles for cell in rows[0] if cell]
    if all(is_role) or (format == "table" and any(is_role)):
        return "table"
    if format == "table":
        raise bad_line(path, line, f"expected a header with roles of the model, such as {vocabulary.roles[0]!r}")
    known = [sum(cells[column] in vocabulary.relations for cells in rows if len(cells) > 1) for column in (0, 1)]
    if any(known) and not all(known):  # the relations show which way round this file is written
        return "tuples" if known[0] else "statements"
    return format


def native_format(vocabulary: Vocabulary) -> str:
    """Which of tuples, statements and table spells the roles of this vocabulary."""
    relation = vocabulary.relations[0]
    if f"{relation}_h" in vocabulary.roles:
        return "statements"
    return "tuples" if f"{relation}:0" in vocabulary.roles or "_h/" in f"{relation}/" else "table"


def _sample(path: Path) -> tuple[int, Cells]:
    """The first rows, and the line of the first."""
    sample = list(islice(below_title(read_rows(path)), SAMPLE))
    return sample[0][0] if sample else 1, [cells for _, cells in sample]


def _alone(rows: Cells) -> list[bool]:
    """Marks the rows that share no name with any other, as a header does and few facts do."""
    rows_with = Counter(cell for cells in set(map(tuple, rows)) for cell in set(cells))
    return [all(rows_with[cell] == 1 for cell in cells if cell) for cells in rows]


def _checked_table(path: Path, line: int, rows: Cells) -> str:
    header, body = rows[0], [cells for cells in rows if cells != rows[0]]
    for column, role in enumerate(header):
        values = [cells[column] if column < len(cells) else "" for cells in body]
        if numbered(values) and (column == 0 or role.lower().endswith("id")):
            raise bad_line(path, line, f"column {column + 1} ({role!r}) holds ids of facts, not entities. Remove it")
    below = {place for cells in body for place in enumerate(cells) if place[1]}
    if 2 * sum(place in below for place in enumerate(header)) >= len(header):
        raise bad_line(path, line, f"{', '.join(header)} looks like a fact. A table starts with a header of roles")
    return "table"


def _evident_format(rows: Cells, by_counts: bool = True) -> str | None:
    rows = [cells for cells in rows if len(cells) > 2]
    odd = sum(len(cells) % 2 for cells in rows) >= 0.9 * len(rows)  # a few bad rows get messages of their own
    if rows and _holds_relations(rows, 0, by_counts):
        return "tuples"
    if rows and odd and _holds_relations(rows, 1, by_counts):
        return "triples" if all(len(cells) == 3 for cells in rows) else "statements"
    return None


def _holds_relations(rows: Cells, column: int, by_counts: bool) -> bool:
    """Whether this one of the first two columns clearly holds relations, and the other entities.

    The surest sign is that the other's names recur in the third column. A table too can pass the tests by counts.
    """
    own, other, third = ([cells[index] for cells in rows] for index in (column, 1 - column, 2))
    names, other_names, third_names = set(own), set(other), set(third)
    if 2 * len(names) > len(rows):
        return False
    if all(map(str.isdecimal, own)):  # relations and entities may both be numbered from 0, so only counts tell
        return by_counts and 10 * len(names) <= min(len(other_names), len(third_names))
    if sum(name in other_names or name in third_names for name in own) > 0.02 * len(rows):
        return False
    if sum(name in third_names for name in other) > 0.1 * len(rows):
        return True
    # Neither column's names are seen as entities. Relations are few, and say more of the third cell than a head does.
    fewest = 3 * len(names) <= len(other_names) and len(names) <= len(third_names)
    telling = len(set(zip(own, third, strict=True))) < len(set(zip(other, third, strict=True)))
    return by_counts and fewest and (telling or 2 * len(other_names) > len(rows))
