"""Text files as numbered lines and rows of cells."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TextIO
from unicodedata import normalize

from kgframework.errors import UserError

MAX_LINE = 1_000_000  # characters
SAMPLE = 5000  # rows from which a file's layout is judged

Row = tuple[int, list[str]]  # a line's number and its cells

_QUOTED = re.compile(r'\s*"((?:[^"]|"")*)"\s*')


def bad_line(path: Path, line: int, problem: object) -> UserError:
    return UserError(f"{path}, line {line}: {problem}.")


@contextmanager
def opened(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, as 'CSV UTF-8').") from None


def _lines(path: Path) -> Iterator[str]:
    with opened(path) as file:
        yield from iter(partial(file.readline, MAX_LINE + 1), "")


def read_rows(path: Path) -> Iterator[Row]:
    """The rows that hold anything, without spaces round their cells and without empty cells at their ends."""
    delimiter = _delimiter(path)
    for number, line in enumerate(_lines(path), 1):
        if len(line) > MAX_LINE:
            raise bad_line(path, number, f"a line may hold {MAX_LINE:,} characters at most. Put one fact on each line")
        line = normalize("NFC", line)  # macOS may store an accent apart from its letter
        try:
            cells = _quoted_cells(line, delimiter) if '"' in line else line.split(delimiter)
        except csv.Error as error:
            raise bad_line(path, number, f"a quoted name must end with its cell, on the same line ({error})") from None
        cells = list(map(str.strip, cells))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


def _quoted_cells(line: str, delimiter: str) -> list[str]:
    if delimiter != "\t":
        return next(csv.reader([line.strip()], delimiter=delimiter, skipinitialspace=True, strict=True))
    # Between tabs nothing needs quoting, so a name such as `"1903"^^year` keeps its quotes.
    cells = line.split("\t")
    if any(cell.lstrip().startswith('"') and cell.count('"') % 2 for cell in cells):
        raise csv.Error("a quote is not closed")
    return [quoted[1].replace('""', '"') if (quoted := _QUOTED.fullmatch(cell)) else cell for cell in cells]


def _delimiter(path: Path) -> str:
    """The mark that parts the most lines into cells."""
    lines = [_QUOTED.sub("x", line[:2000]) for line in islice(_lines(path), 200)]
    tabs, commas, semicolons = (sum(mark in line.strip() for line in lines) for mark in "\t,;")
    if 2 * tabs >= max(commas, semicolons):  # names hold commas far more often than tabs
        return "\t"
    if commas == semicolons:
        raise UserError(
            f"{path} has commas and semicolons on every line. Part its cells with tabs, or quote the names."
        )
    return "," if commas > semicolons else ";"
