"""What `check` and `complete` return, and its forms as a table, a data frame and a page."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kgframework.data.readers.read import Part
from kgframework.errors import UserError
from kgframework.files import check_free, replacing, write_csv
from kgframework.inference.results import Record, frame

if TYPE_CHECKING:
    from pandas import DataFrame

CELL_COLUMNS = ["row", "role", "value", "probability", "evidence"]


class Finding(Record):
    """A suspect slot, a filled cell or a missing fact. It has the `columns` of its list too."""

    fact: str
    probability: float
    evidence: list[str]


class Findings(list[Finding]):
    def __init__(self, findings: Iterable[Finding], columns: list[str], title: str) -> None:
        super().__init__(findings)
        self.columns, self.title = columns, title

    def lines(self) -> list[list[Any]]:
        """The rows of the CSV file."""
        shown = (finding | {"evidence": "; ".join(finding.evidence)} for finding in self)
        return [self.columns, *([cells[column] for column in self.columns] for cells in shown)]

    def to_frame(self) -> "DataFrame":
        return frame({column: [finding[column] for finding in self] for column in self.columns})

    def write(self, path: str | Path, *, force: bool = False) -> None:
        """CSV, or a page if the name ends in .html. `force` overwrites."""
        check_free(path := Path(path).expanduser(), force)
        if path.suffix.lower() not in (".html", ".htm"):
            header, *rows = self.lines()
            return write_csv(path, header, rows)
        import jinja2

        pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
        with replacing(path) as file:
            file.write(pages.get_template("findings.html").render(findings=self))


class Filled(Findings):
    """The best guess for each empty cell. The CSV file and the data frame are the whole table, with the likely ones."""

    def __init__(
        self, findings: list[Finding], examples: list[int | None], filled: dict[str, int], part: Part, least: float
    ) -> None:
        """`examples` are rows that hold each guess in its column already. `filled` gives the place of each column."""
        for finding in findings:
            finding["filled"] = finding.probability >= least
        self._kept = [pair for pair in zip(findings, examples, strict=True) if pair[0].filled]
        self._filled, self._part = filled, part
        super().__init__(findings, [*CELL_COLUMNS, "filled"], f"Cells filled: {len(self._kept):,} of {len(findings):,}")
        if taken := {f"{name}_probability" for name in filled} & {*part.reading.header}:
            raise UserError(f"The table has a column {min(taken)!r} already. Rename or delete it.")

    def lines(self) -> list[list[Any]]:
        names, header = [*self._filled], self._part.reading.header_row
        table: dict[int, list[Any]] = {row: line + [None] * len(names) for row, line in self._part.table().items()}
        if header in table:
            table[header][-len(names) :] = [f"{name}_probability" for name in names]
        for cell, _ in self._kept:
            table[cell.row][self._filled[cell.role]] = cell.value
            table[cell.row][names.index(cell.role) - len(names)] = cell.probability
        return [*table.values()]

    def to_frame(self) -> "DataFrame":
        """A frame of pandas comes back with its index and types. Anything else gives text."""
        given, reading = self._part.frame, self._part.reading
        if not hasattr(given, "iat") or not reading.header:
            table = [
                line for row, line in zip(self._part.table(), self.lines(), strict=True) if row > reading.header_row
            ]
            header = [*(reading.header or reading.columns), *(f"{name}_probability" for name in self._filled)]
            return frame(table, header)
        table = given.assign(**{f"{name}_probability": float("nan") for name in self._filled})
        names = [str(column).strip() for column in table.columns]
        for cell, example in (kept for kept in self._kept if kept[0].role in names):  # any other is part of the index
            row, column = cell.row - 2, names.index(cell.role)
            if not example and given.dtypes.iloc[column].kind != "O":  # the value may not be of the column's type
                table.isetitem(column, table.iloc[:, column].astype(object))
            table.iat[row, column] = given.iat[example - 2, column] if example else cell.value
            table.iat[row, names.index(f"{cell.role}_probability")] = cell.probability
        return table
