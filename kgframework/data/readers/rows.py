"""Rows of cells, in the one form that every kind of file is brought into."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any, Self
from unicodedata import normalize

import torch
from torch import Tensor

from kgframework.data.named import as_tensor
from kgframework.errors import UserError
from kgframework.tensors import find, spans

ENOUGH = 20  # rows from which the look of a column counts
CHUNK = 2**18  # cells
MAX_COLUMNS = 16_384  # as in a spreadsheet


def as_name(word: object) -> str:
    """A cell or a typed word without the spaces round it, and with its accents composed (macOS stores them apart)."""
    name = str(word).strip()
    return name.strip("\0") if name.isascii() else normalize("NFC", name.strip("\0\ufeff\u200b"))


@dataclass(frozen=True, eq=False)
class Rows:
    """The C cells that are not empty, row by row. Each spelling is kept once, so text is looked at once per word."""

    words: list[str]  # the first is ""
    row: Tensor  # [C] as a spreadsheet numbers it; the keys of JSON objects are row 0
    column: Tensor  # [C] from 0. A list gives several cells in one column
    word: Tensor  # [C]
    name: str = ""  # of the source, for messages
    format: str | None = None  # if the source leaves no choice
    headed: bool = False  # the first row is sure to be a header
    separator: str | None = None  # of a text file
    labels: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, rows: Iterable[Sequence[str]], first_row: int = 1, **about: Any) -> Self:
        widths = array("q")

        def chunks(rest: Iterator[Sequence[str]]) -> Iterator[list[str]]:
            cells: list[str] = []
            while batch := list(islice(rest, 256)):
                widths.extend(map(len, batch))
                cells.extend(chain.from_iterable(batch))
                if len(cells) >= CHUNK:
                    yield cells
                    cells = []
            yield cells

        words, word = _numbered(chunks(iter(rows)))
        width = as_tensor(widths)
        row, column = spans(torch.zeros_like(width), width)
        made = cls(words, row.add_(first_row), column, word, **about).where(word > 0)
        if len(made.column) and made.column.max() >= MAX_COLUMNS:
            raise made.error(int(made.row[made.column.argmax()]), f"a row may have {MAX_COLUMNS:,} cells at most")
        return made

    @property
    def last(self) -> int:
        return int(self.row[-1])

    def where(self, kept: Tensor) -> Self:
        if kept.all():
            return self
        cells = kept.nonzero().squeeze(1)
        return replace(self, row=self.row[cells], column=self.column[cells], word=self.word[cells])

    def marks(self, test: Callable[[str], object]) -> Tensor:
        """[C] The cells whose word passes the test."""
        return as_tensor(list(map(bool, map(test, self.words)))).bool()[self.word]

    def in_columns(self, marked: Sequence[bool]) -> Tensor:
        """[C] The cells of the marked columns."""
        return torch.tensor([*marked, False])[self.column.clamp_max(len(marked))]

    def cleaned(self, lists: str | None = None) -> Self:
        """Each word as a name, or as the names that `lists` parts it into."""
        if lists is None and list(map(as_name, self.words)) == self.words:
            return self
        parts = Rows.of((list(map(as_name, word.split(lists) if lists else [word])) for word in self.words), 0)
        start, size = find(parts.row, torch.arange(len(self.words)))
        cell, part = spans(start[self.word], size[self.word])
        return replace(self, words=parts.words, row=self.row[cell], column=self.column[cell], word=parts.word[part])

    def cells(self, rows: Tensor) -> Iterator[list[tuple[int, str]]]:
        """The (column, word) pairs of each of these rows."""
        start, size = find(self.row, rows)
        _, cells = spans(start, size)
        pairs = zip(self.column[cells].tolist(), map(self.words.__getitem__, self.word[cells].tolist()), strict=True)
        return (list(islice(pairs, n)) for n in size.tolist())

    def lines(self, rows: Tensor) -> Iterator[list[str]]:
        """Each of these rows, up to its last cell. The values of a list are joined by |."""
        for cells in self.cells(rows):
            line = [""] * (max(cells)[0] + 1 if cells else 0)
            for column, word in cells:
                line[column] = f"{line[column]}|{word}" if line[column] else word
            yield line

    def error(self, row: int, problem: object) -> UserError:
        return UserError(f"{self.name}, row {row}: {problem}.")


def _numbered(chunks: Iterator[list[str]]) -> tuple[list[str], Tensor]:
    """The distinct words, and each cell's place among them. Past one chunk, polars repays the time of its import."""
    first = next(chunks)
    if len(first) < CHUNK:
        ids = {"": 0}
        word = [ids.setdefault(cell, len(ids)) for cell in first]
        return list(ids), as_tensor(word)
    import polars

    words = polars.Categories.random()
    parts = [polars.Series(chunk, dtype=polars.Categorical(words)) for chunk in chain([[""], first], chunks)]
    return words.to_series().fill_null("").to_list(), as_tensor(polars.concat(parts[1:]).to_physical().to_numpy())
