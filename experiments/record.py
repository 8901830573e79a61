"""Record finished runs under experiments/results, and make the manual's tables anew from all that is recorded."""

import argparse
import fcntl
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import manual
import recorded

from kgframework.errors import UserError
from kgframework.files import replacing
from kgframework.reporting.sections import choices
from kgframework.runner.config import compose
from kgframework.runs import FinishedRun, read_run, run_folders

ROOT = Path(__file__).parents[1]
# Where a run's files lay and what it ran on make no variant: the checksum and the hardware are recorded.
PLACE = ("dataset.path", "trainer.accelerator", "trainer.devices", "trainer.num_nodes", "trainer.strategy")


def variant(run: FinishedRun) -> str:
    """The overrides that give this run's settings with today's defaults."""
    defaults = choices(compose([f"{group}={run.result[group]}" for group in ("model", "dataset", "recipe")]))
    changed = {key: value for key, value in choices(run.settings).items() if defaults.get(key) != value}
    return " ".join(f"{key}={value}" for key, value in sorted(changed.items()) if key not in PLACE)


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


def record(paths: Sequence[Path], root: Path = ROOT) -> bool:
    """Whether every run could be recorded."""
    results, complete = root / "experiments" / "results", True
    with locked(results):
        for path in run_folders(paths):
            try:
                run = read_run(path)
                row = recorded.to_row(run, variant(run))
                recorded.add(results, row)
            except UserError as error:
                complete = False
                print(f"Left out {path}: {error}", file=sys.stderr)
            else:
                what = "{model} on {dataset}, recipe {recipe}, seed {seed}".format_map(row)
                print(f"Recorded {what}, {row['variant'] or 'default settings'}: test MRR {row['test/mrr']}")
        for page, text in stale_pages(root).items():
            with replacing(page) as file:
                file.write(text)
            print(f"Updated {page.relative_to(root)}")
    return complete


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="run or sweep folders")
    try:
        sys.exit(0 if record(parser.parse_args().paths) else 1)
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
