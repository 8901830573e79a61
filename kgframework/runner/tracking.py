"""Sending a run's curves and results to the logger that its settings name."""

import csv
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only

from kgframework.files import write_csv
from kgframework.runner.checks import instantiate

History = Sequence[Mapping[str, float]]
# A logger, and what to call with the result once the run's files are written.
Tracker = tuple[Logger, Callable[[dict[str, Any]], None]]


class CsvLogger(Logger):
    """A row per epoch in `metrics.csv`. Lightning's CSVLogger would delete the earlier rows of a resumed run."""

    name, version = "", ""

    def __init__(self, folder: Path, history: History) -> None:
        """`history` is that of the checkpoint. Rows after it are dropped, since their epochs are trained again."""
        self.path, self.row = folder / "metrics.csv", dict[str, Any]()
        lines = self.path.read_text(encoding="utf-8").splitlines() if self.path.exists() else []
        written = {row.get("epoch"): row for row in csv.DictReader(lines)}
        self.rows = [
            {key: float(cell) for key, cell in written.get(str(entry["epoch"]), {}).items() if cell} | dict(entry)
            for entry in history
        ]
        if history:
            self.write()

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self.row |= metrics
        if "train/loss" in metrics:  # an epoch ends with it
            self.rows.append(self.row | {"epoch": int(metrics["epoch"]) + 1})
            self.row = {}
            self.write()

    @rank_zero_only
    def write(self) -> None:
        header = list(dict.fromkeys(["epoch", *(key for row in self.rows for key in row)]))
        write_csv(self.path, header, (map(row.get, header) for row in self.rows))

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """`config.yaml` holds them."""


@contextmanager
def tracking(settings: dict[str, Any], folder: Path, rank: int = 0, history: History = ()) -> Iterator[Tracker]:
    """Every process may enter, and only the first one logs."""
    options = settings["logger"]
    if "_target_" in options:
        logger = instantiate("logger", options | ({"save_dir": str(folder)} if not options.get("save_dir", 1) else {}))
        logger.log_hyperparams(settings)
        yield logger, lambda result: None
    elif options["name"] == "csv" or rank:
        yield CsvLogger(folder, history), lambda result: None
    else:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # or even an offline run would call W&B's servers
        from kgframework.runner.weights_and_biases import CurveLogger, report, wandb_run  # half a second to import

        with wandb_run(settings, folder) as run:
            yield CurveLogger(experiment=run), partial(report, run, settings, folder)
