"""Writing files so that a crash leaves the old one whole, and so that users' text stays text."""

import csv
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from kgframework.errors import UserError

_PACKAGE = Path(__file__).parent
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"  # installed, or a checkout


@contextmanager
def replacing(path: Path, binary: bool = False) -> Iterator[IO[Any]]:
    """Open a file that takes the place of `path` only once it is complete and on disk."""
    partial = path.with_name(f"{path.name}.{os.getpid()}.tmp")  # beside the target: a rename cannot cross disks
    try:
        with partial.open("wb") if binary else partial.open("w", encoding="utf-8", newline="") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_free(path: Path | None, force: bool) -> None:
    """Refuse, before any work is done, an output that is in the way or has no folder."""
    if path is not None and path.exists() and (path.is_dir() or not force):
        way_on = "Name a file." if path.is_dir() else "Choose another name, or add --force (force=True)."
        raise UserError(f"{path} exists. {way_on}")
    if path is not None and not path.parent.is_dir():
        raise UserError(f"There is no folder {path.parent}.")


def as_text(cell: object) -> object:
    """Mark a name that a spreadsheet would run as a formula with the apostrophe that keeps it text.

    >>> as_text("=1+1"), as_text("Curie"), as_text("-5")
    ("'=1+1", 'Curie', '-5')
    """
    if isinstance(cell, str) and re.fullmatch(r"[-+]\d+(\.\d+)?([eE][-+]?\d+)?", cell):
        return cell
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """A file whose name ends in .tsv gets tabs."""
    with replacing(path) as file:
        writer = csv.writer(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",", lineterminator="\n")
        writer.writerow(map(as_text, header))
        writer.writerows(map(as_text, row) for row in rows)
