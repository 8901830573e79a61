"""The datasets that `conf/dataset` names: public benchmarks and users' files."""

from dataclasses import replace
from pathlib import Path

from kgframework.data.benchmarks.catalogue import BENCHMARKS, pinned
from kgframework.data.benchmarks.download import differing, fetch
from kgframework.data.readers.folders import find_parts, read_path
from kgframework.data.readers.text import bad_line, read_rows
from kgframework.errors import UserError, unknown
from kgframework.facts import Dataset


def files(
    path: str | Path | None,
    format: str | None = None,
    valid: float = 0.1,
    test: float = 0.1,
    seed: int = 0,
    labels: str | Path | None = None,
) -> Dataset:
    """One file, of which the shares `valid` and `test` are held out, or a folder of splits.

    `labels` is a file with a name and its display name on each row.
    """
    if path is None:
        raise UserError("Say where the facts are: dataset.path=FILE, or a folder of train, valid and test files.")
    dataset = read_path(_path(path), format, valid, test, seed)
    return dataset if labels is None else _labelled(dataset, _path(labels))


def benchmark(name: str, path: str | Path | None = None, format: str | None = None) -> Dataset:
    """A public benchmark, from `path` if one is given."""
    if name not in BENCHMARKS:
        raise unknown("benchmark", name, BENCHMARKS)
    source = fetch(name) if path is None else _path(path)
    found = {file.name for file in find_parts(source).values()} if source.is_dir() else set()
    changed = sorted({*differing(name, source), *found.difference(pinned(name))})
    own_format = BENCHMARKS[name].format
    as_published = not changed and format in (None, own_format)
    dataset = read_path(source, format or own_format, trusted=as_published)
    if not changed:
        return replace(dataset, benchmark=name if as_published else None)
    note = f"The files differ from the pinned {name} ({', '.join(changed)}), so published figures may not compare."
    return replace(dataset, notes=(note, *dataset.notes))


def _path(path: str | Path) -> Path:
    return Path(str(path)).expanduser()  # on a command line, a folder named 2024 arrives as a number


def _labelled(dataset: Dataset, path: Path) -> Dataset:
    labels = {}
    for line, cells in read_rows(path):
        if len(cells) > 2:
            raise bad_line(path, line, f"expected a name and its display name, and found {len(cells)} cells")
        if len(cells) == 2 and (cells[0] in dataset.vocabulary.entities or cells[0] in dataset.vocabulary.relations):
            labels[cells[0]] = cells[1]
    if not labels:
        raise UserError(f"No row of {path} starts with a name of the dataset. Expected a name, then its display name.")
    return replace(dataset, vocabulary=replace(dataset.vocabulary, labels=labels))
