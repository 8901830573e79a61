"""Results kept for the manual: a CSV file per dataset, with a row per run."""

import csv
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from kgframework.errors import UserError
from kgframework.files import write_csv
from kgframework.runs import METRICS, FinishedRun

Row = dict[str, str]

RECORDED = (
    "valid/mrr",
    *(f"{split}/{metric}" for split in ("test", "test_sampled", "test_roles_sampled") for metric in METRICS),
    *(f"test/subject_object/{metric}" for metric in METRICS),
    "test/other/mrr",
    "test_roles/mrr",
    "test_roles/other/mrr",
    *(f"{split}/{kind}/mrr" for split in ("test", "test_sampled") for kind in ("u_ent", "u_rel", "u_both")),
    "test/candidates",
    "epochs",
    "seconds/train",
    "seconds/test",
    "seconds/total",
    "peak_memory_mb",
    "parameters",
)


class Key(NamedTuple):
    """What the seeds of one result share."""

    dataset: str
    model: str
    recipe: str = "fast"
    variant: str = ""  # the overrides of the default settings
    refit: str = ""  # "yes" if it was trained on the valid facts too


COLUMNS = (*Key._fields, "seed", *RECORDED, "hardware", "checksum", "settings")


def to_row(run: FinishedRun, variant: str, settings: str, timed: bool = True) -> Row:
    """`settings` is a digest of all of the run's."""
    result = run.result
    if "test" not in result:
        raise UserError("It was not tested.")
    if run.benchmark != result["dataset"]:
        raise UserError(f"It did not read the pinned files of {result['dataset']}, or not in their own format.")
    row = {name: str(result[name]) for name in ("dataset", "model", "recipe", "seed", "checksum")}
    metrics = {name: run.metrics[name] for name in RECORDED if name in run.metrics}
    metrics = {name: value for name, value in metrics.items() if timed or not name.startswith("seconds/")}
    rounded = {name: str(round(value, 5 if value < 1 else 1)) for name, value in metrics.items()}
    return (
        row | rounded | {"variant": variant, "refit": "yes" * run.refit, "hardware": run.hardware, "settings": settings}
    )


def add(folder: Path, row: Row) -> None:
    """Keep `row`, in place of any with its key that has its seed, or that dates from other default settings."""
    path = folder / f"{row['dataset']}.csv"
    earlier = _read(path) if path.exists() else []
    kept = [old for old in earlier if _key(old) != _key(row) or old["settings"] == row["settings"]]
    rows = {(_key(old), int(old["seed"])): old for old in kept}
    rows[_key(row), int(row["seed"])] = row
    if others := {old["checksum"] for old in rows.values()} - {row["checksum"]}:
        raise UserError(
            f"Its data has the checksum {row['checksum']}, and the rows of {path} have {others.pop()}. "
            "If the dataset has changed, delete that file."
        )
    write_csv(path, COLUMNS, (map(rows[key].get, COLUMNS) for key in sorted(rows)))


def read(folder: Path) -> dict[Key, list[Row]]:
    seeds = defaultdict(list)
    for path in sorted(folder.glob("*.csv")):
        for row in _read(path):
            seeds[_key(row)].append(row)
    return dict(seeds)


def values(rows: Iterable[Row], column: str) -> list[float]:
    return [float(row[column]) for row in rows if row.get(column)]


def _key(row: Row) -> Key:
    return Key(*(row[name] for name in Key._fields))


def _read(path: Path) -> list[Row]:
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))
