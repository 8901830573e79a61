"""The cells that facts are made of: not the header, the words for an empty cell, or columns that are carried along."""

from dataclasses import replace

from torch import Tensor

from kgframework.data.named import as_tensor
from kgframework.data.readers.rows import ENOUGH, Rows
from kgframework.data.readers.valued import ID_NAME, NUMERIC
from kgframework.data.values import spelling
from kgframework.reading import LEFT_OUT, TRIPLE, Reading

MISSING = {"NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "NaT", "<NA>", "\\N", "-", "?"}
MISSING |= {"#N/A", "#VALUE!", "#REF!", "#DIV/0!"}
UNIQUE = 0.9  # a column is carried along if this share of its cells occur in no other row


def modelled(rows: Rows, reading: Reading, notes: list[str], first: bool, asked: str) -> tuple[Rows, Reading]:
    """In the `first` file of a dataset, columns that hardly ever repeat are left out, of the reading too."""
    rows = _body(rows, reading)
    for column in (at for at, word in enumerate(reading.header) if not word and not reading.stated):
        if (rows.column == column).any():
            notes.append(f"Column {column + 1} has no name, so it is carried along, not modelled.")
    rows = rows.where(~rows.in_columns([role == LEFT_OUT for role in reading.columns]))
    rows = rows.cleaned(reading.lists) if reading.lists and not reading.by_place else rows
    roles = [reading.table or role not in (*TRIPLE, LEFT_OUT) for role in reading.columns]
    if not (any(roles) or reading.missing):
        return rows, reading

    usual = set() if reading.verbatim else MISSING - ({"-"} if "+" in rows.words else set())
    blank = rows.marks(set(usual if reading.missing is None else reading.missing).difference([asked]).__contains__)
    filled = _by_column(rows, ~blank, reading)
    numeric = (_by_column(rows, rows.marks(spelling), reading) >= NUMERIC * filled).tolist()
    if reading.missing is None and not reading.table:  # in a graph NA is a name, unless it stands among numbers
        blank &= rows.in_columns([role and number for role, number in zip(roles, numeric, strict=True)])
    if blank.any():
        found = ", ".join(rows.words[word] for word in rows.word[blank].unique().tolist())
        notes.append(
            f"{int(blank.sum()):,} cells that say {found} count as empty; --missing names other words or none."
        )
    rows = rows.where(~blank)
    if not first or reading.verbatim or reading.stated:
        return rows, reading

    unique = [role and left for role, left in zip(roles, _unique(rows, reading, filled, numeric), strict=True)]
    if not any(unique) or (reading.table and int((filled > 0).sum()) - sum(unique) < 2):
        return rows, reading
    carried = tuple(role for role, left in zip(reading.columns, unique, strict=True) if left)
    notes.append(f"Columns that hardly ever repeat are carried along, not modelled: {', '.join(map(repr, carried))}.")
    columns = tuple(LEFT_OUT if role in carried else role for role in reading.columns)
    return rows.where(~rows.in_columns([role == LEFT_OUT for role in columns])), replace(
        reading, columns=columns, carried=carried
    )


def _body(rows: Rows, reading: Reading) -> Rows:
    """Files that were joined repeat their header, and a sheet may end in a row of sums."""
    rows = rows.where(rows.row > reading.header_row)
    if not (reading.header and len(rows.row)):
        return rows
    header = as_tensor([*(rows.words.index(word) if word in rows.words else 0 for word in reading.header), 0])
    kept = (
        rows.row[rows.word != header[rows.column.clamp_max(len(reading.header))]].bincount(minlength=rows.last + 1) > 0
    )
    word = next(rows.cells(rows.row[-1:]))[0][1]
    if word.lower().rstrip(":s") in ("total", "grand total") and (rows.word == rows.words.index(word)).sum() == 1:
        kept[-1] = False
    return rows.where(kept[rows.row])


def _by_column(rows: Rows, marked: Tensor, reading: Reading) -> Tensor:
    return rows.column[marked].bincount(minlength=len(reading.columns))[: len(reading.columns)]


def _unique(rows: Rows, reading: Reading, filled: Tensor, numeric: list[bool]) -> list[bool]:
    """Names that are in one row only, and numbers that count the rows. Measurements and dates need not repeat."""
    some_row = rows.row.new_zeros(len(rows.words)).scatter_(0, rows.word, rows.row)
    elsewhere = rows.word[rows.row != some_row[rows.word]].bincount(minlength=len(rows.words)) > 0
    once, unique = _by_column(rows, ~elsewhere[rows.word], reading).tolist(), []
    for column, (name, cells) in enumerate(zip(reading.header, filled.tolist(), strict=True)):
        if numeric[column] and (column == 0 or ID_NAME.search(name)):
            own = rows.word[rows.column == column]
            start = [rows.words[word] for word in own[:ENOUGH].tolist()]
            counts = start in ([str(first + n) for n in range(ENOUGH)] for first in (0, 1))
            is_id = counts or (ID_NAME.search(name) and {*map(spelling, start)} <= {"whole", "code"})
            once[column] = int((own.bincount() == 1).sum()) if is_id else 0
        elif numeric[column]:
            once[column] = 0
        unique.append(cells >= (1 if name.lower().strip("~:") == "id" else ENOUGH) and once[column] >= UNIQUE * cells)
    return unique
