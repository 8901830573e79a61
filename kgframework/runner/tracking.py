"""Sending a run's curves and results to the logger that its settings name."""

import csv
import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger, WandbLogger
from lightning.pytorch.utilities import rank_zero_only

from kgframework.errors import unknown
from kgframework.files import write_csv

# A logger, which takes an entry per epoch, and what to call with the result once the run's files are written.
Tracker = tuple[Logger, Callable[[dict[str, Any]], None]]


class CsvLogger(Logger):
    """A row per epoch in `metrics.csv`. Lightning's CSVLogger would delete the earlier rows of a resumed run."""

    name, version = "", ""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "metrics.csv"
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        self.rows: list[Mapping[str, float]] = [
            {key: json.loads(cell) for key, cell in row.items() if cell} for row in csv.DictReader(lines)
        ]

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        # A resumed run repeats the epochs since its checkpoint.
        self.rows = [*(row for row in self.rows if row["epoch"] < metrics["epoch"]), metrics]
        header = list(dict.fromkeys(key for row in self.rows for key in row))
        write_csv(self.path, header, (map(row.get, header) for row in self.rows))

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """`config.yaml` holds them."""


@contextmanager
def tracking(settings: dict[str, Any], folder: Path, rank: int = 0) -> Iterator[Tracker]:
    """Every process may enter, and only the first one logs."""
    name = settings["logger"]["name"]
    if name not in ("wandb", "csv"):
        raise unknown("logger", name, ["wandb", "csv"])
    if name == "csv" or rank:
        yield CsvLogger(folder), lambda result: None
        return
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # or even an offline run would call W&B's servers
    from kgframework.runner.weights_and_biases import report, wandb_run  # half a second to import

    with wandb_run(settings, folder) as run:
        yield WandbLogger(experiment=run), partial(report, run, settings, folder)
