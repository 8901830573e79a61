"""Step 3: rows and a layout become facts. Rows of one shape are worked out once, and the rest is done on tensors."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product

import torch
from torch import Tensor

from kgframework.data.named import Numbering, Signature, as_tensor, from_record, from_statement, from_tuple
from kgframework.data.readers.rows import Rows
from kgframework.facts import Facts
from kgframework.reading import FORMATS, TRIPLE, Reading
from kgframework.tensors import first_places, scramble, spans

LINK = "link"  # the relation of a graph that has no column for one

Shape = tuple[Signature, Sequence[int]]  # and which of a row's cells fills each slot
Conform = Callable[[Signature], Shape]


def shapes(reading: Reading, cells: list[tuple[int, str]]) -> list[Shape]:
    """The facts that one row makes: none if it holds too little, and several if it lists subjects or objects."""
    words, places = [word for _, word in cells], [str(at) for at in range(len(cells))]
    if reading.by_place:
        if len(cells) < 3 or cells[-1][0] >= len(cells) + len(reading.columns):
            return []
        if reading.format == "tuples":
            return [(from_tuple(words)[0], range(1, len(words)))]
        if reading.format == "triples" and len(cells) != 3:
            raise ValueError(f"a triple has 3 cells, and this has {len(cells)}")
        return [(from_statement(words)[0], range(0, len(words), 2))]
    if cells[-1][0] >= len(reading.columns):
        raise ValueError(f"column {cells[-1][0] + 1} holds {words[-1]!r}, and only {len(reading.columns)} are named")
    pairs = [(reading.columns[column], at) for (column, _), at in zip(cells, places, strict=True)]
    if reading.table:
        facts = [from_record(pairs, reading.verbatim)] if len(pairs) > 1 else []
    else:
        subjects, relations, objects = ([at for role, at in pairs if role == part] for part in TRIPLE)
        names = [words[int(at)] for at in relations] if "relation" in reading.columns else [LINK]
        qualifiers = [
            word for pair in sorted(pairs, key=lambda pair: pair[0]) if pair[0] not in TRIPLE for word in pair
        ]
        facts = [from_statement([*triple, *qualifiers]) for triple in product(subjects, names, objects)]
    return [(signature, list(map(int, order))) for signature, order in facts]


def convert(
    rows: Rows, reading: Reading, number: Numbering, conform: Conform | None = None, bad: dict[int, str] | None = None
) -> tuple[Facts, Tensor]:
    """The facts, with each spelling as an entity of its own, and [F] the row of each.

    A row that breaks the format is an error, or if `bad` is given, is entered there.
    """
    numbers, size = rows.row.unique_consecutive(return_counts=True)
    owner, position = spans(torch.zeros_like(size), size)
    if reading.by_place:
        naming = position == 0 if reading.format == "tuples" else position % 2 == 1
    else:
        naming = rows.in_columns([role == "relation" and not reading.table for role in reading.columns])
    cell_key = scramble((position << 48) + (rows.column << 32) + rows.word * naming)
    shape = torch.zeros_like(size).index_add_(0, owner, cell_key).unique(return_inverse=True)[1]
    del owner, position, cell_key
    examples = first_places(shape)
    shape = torch.empty_like(examples).index_copy_(0, shape[examples], torch.arange(len(examples)))[shape]

    made: list[list[Shape]] = []
    for row, cells in zip(numbers[examples].tolist(), rows.cells(numbers[examples]), strict=True):
        try:
            made.append(shapes(reading, cells))
        except ValueError as error:
            expected = f". The format {reading.format!r} expects {FORMATS[reading.format or 'table']}"
            problem = f"{error}{expected if reading.by_place else ''}"
            if bad is None:
                raise rows.error(row, problem) from None
            bad |= dict.fromkeys(numbers[shape == len(made)].tolist(), problem)
            made.append([])
    forms = [form for row_forms in made for form in row_forms]
    if conform:
        fits = (conform(signature) for signature, _ in forms)
        forms = [(fit, [cells[at] for at in order]) for (fit, order), (_, cells) in zip(fits, forms, strict=True)]
    blanks = number.blanks([signature for signature, _ in forms])
    blanks = replace(blanks, entity=as_tensor([at for _, cells in forms for at in cells]))

    count = as_tensor(list(map(len, made)))
    row, form = spans((count.cumsum(0) - count)[shape], count[shape])
    facts = blanks[form]
    word = rows.word[facts.entity.add_((size.cumsum(0) - size)[row][facts.fact])]
    return replace(facts, entity=number.entities(rows.words)[word]), numbers[row]
