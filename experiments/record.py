"""Record finished runs under experiments/results, and make the manual's tables anew from all that is recorded."""

import argparse
import fcntl
import hashlib
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import manual
import recorded

from kgframework.errors import UserError
from kgframework.files import replacing
from kgframework.reporting.sections import choices
from kgframework.runner.config import compose
from kgframework.runs import FinishedRun, read_run, run_folders

ROOT = Path(__file__).parents[1]
# These make no variant: the checksum, the hardware and refit have columns of their own.
NO_VARIANT = ("dataset.", "trainer.accelerator", "trainer.devices", "trainer.num_nodes", "trainer.strategy", "refit")


def chosen(settings: dict[str, Any]) -> dict[str, str]:
    return {key: value for key, value in sorted(choices(settings).items()) if not key.startswith(NO_VARIANT)}


def to_row(run: FinishedRun, timed: bool) -> recorded.Row:
    """Its variant is the overrides that give this run's settings with today's defaults."""
    defaults = chosen(compose([f"{group}={run.result[group]}" for group in ("model", "dataset", "recipe")]))
    own = chosen(run.settings)
    variant = " ".join(f"{key}={value}" for key, value in own.items() if defaults.get(key) != value)
    return recorded.to_row(run, variant, hashlib.sha256(repr(own).encode()).hexdigest()[:8], timed)


def stale_pages(root: Path) -> dict[Path, str]:
    """The new text of each page whose tables are not those of the recorded rows."""
    rows, stale = recorded.read(root / "experiments" / "results"), {}
    for page in [*root.glob("README.md"), *root.glob("docs/*.md")]:
        old = page.read_text(encoding="utf-8")
        try:
            new = manual.refreshed(old, rows)
        except UserError as error:
            raise UserError(f"{page}: {error}") from None
        if new != old:
            stale[page] = new
    table, new = root / "docs" / "results.csv", manual.beside_published(rows)
    if table.exists() and table.read_text(encoding="utf-8") != new:
        stale[table] = new
    return stale


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


def record(paths: Sequence[Path], root: Path = ROOT, timed: bool = True) -> bool:
    """Whether every run could be recorded."""
    results, complete = root / "experiments" / "results", True
    with locked(results):
        for path in run_folders(paths):
            try:
                row = to_row(read_run(path), timed)
                recorded.add(results, row)
            except UserError as error:
                complete = False
                print(f"Left out {path}: {error}", file=sys.stderr)
            else:
                what = "{model} on {dataset}, recipe {recipe}, seed {seed}".format_map(row)
                what += ", refit" if row["refit"] else ""
                print(f"Recorded {what}, {row['variant'] or 'default settings'}: test MRR {row['test/mrr']}")
        for page, text in stale_pages(root).items():
            with replacing(page) as file:
                file.write(text)
            print(f"Updated {page.relative_to(root)}")
    return complete


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="run or sweep folders")
    parser.add_argument("--no-times", action="store_true", help="leave out the seconds of runs on a busy machine")
    arguments = parser.parse_args()
    try:
        sys.exit(0 if record(arguments.paths, timed=not arguments.no_times) else 1)
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
