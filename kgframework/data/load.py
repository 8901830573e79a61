"""The datasets that `conf/dataset` names: public benchmarks and users' files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from kgframework.data.benchmarks.catalogue import BENCHMARKS, pinned
from kgframework.data.benchmarks.download import differing, fetch
from kgframework.data.folders import from_parts
from kgframework.data.readers.parts import find_parts
from kgframework.data.readers.read import Source, read
from kgframework.errors import UserError, unknown
from kgframework.facts import Dataset, Facts
from kgframework.names import Vocabulary


def files(
    path: Any,
    format: str | None = None,
    valid: float = 0.1,
    test: float = 0.1,
    seed: int = 0,
    labels: Any = None,
    **options: Any,
) -> Dataset:
    """One file or data frame, of which the shares `valid` and `test` are held out, or a folder of splits.

    The other arguments are those of `read`.
    """
    if path is None:
        raise UserError("Say where the facts are: dataset.path=FILE, or a folder of train, valid and test files.")
    source = _path(path) if isinstance(path, str | int | float) else path
    return from_parts(*unpacked(read(source, labels, format=format, **options)), valid, test, seed)


def unpacked(source: Source) -> tuple[Vocabulary, dict[str, Facts], list[str]]:
    """All but the cells, which need not be held while the facts are split."""
    return source.vocabulary, {name: part.facts for name, part in source.parts.items()}, source.notes


def benchmark(name: str, path: str | Path | None = None, format: str | None = None) -> Dataset:
    """A public benchmark, from `path` if one is given."""
    if name not in BENCHMARKS:
        raise unknown("benchmark", name, BENCHMARKS)
    source = fetch(name) if path is None else _path(path)
    found = {file.name for file in find_parts(source).values()} if source.is_dir() else set()
    changed = sorted({*differing(name, source), *found.difference(pinned(name))})
    own_format, columns = BENCHMARKS[name].format, BENCHMARKS[name].columns
    as_published = not changed and format in (None, own_format)
    dataset = files(source, format or own_format, columns=columns, verbatim=not columns)
    if not changed:
        return replace(dataset, benchmark=name if as_published else None)
    note = f"The files differ from the pinned {name} ({', '.join(changed)}), so published figures may not compare."
    return replace(dataset, notes=(note, *dataset.notes))


def _path(path: object) -> Path:
    return Path(str(path)).expanduser()  # on a command line, a folder named 2024 arrives as a number
