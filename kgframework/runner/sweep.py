"""Grids of jobs in one folder. A job that has finished or is running is left alone, so workers can share a sweep."""

import logging
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from kgframework.errors import UserError
from kgframework.runner.config import Settings, config_loader, describe_layers
from kgframework.runner.faults import stoppable
from kgframework.runner.folder import RUNS, Busy, digest, job_name, material
from kgframework.runner.launch import checked, finished, launch
from kgframework.runner.overrides import expand, key_of, parse
from kgframework.training.cluster import count_gpus, find_place

log = logging.getLogger(__name__)

ADVICE = "The same command goes on where this one stopped."
KGF = [sys.executable, "-P", "-c", "from kgframework.cli import main; main()"]
WORKER = "KGF_WORKER"  # set for the copies that `spread` starts


def default_folder(kind: str, overrides: Sequence[str]) -> Path:
    """The same for the same command, so that repeating one continues it."""
    named = [o.partition("=")[2] for key in ("model", "dataset") for o in overrides if key_of(o) == key]
    words = [word.replace(",", "+") for word in named if word.replace(",", "").replace("_", "").isalnum()]
    return RUNS / "-".join([kind, *(word[:40] for word in words), digest(material(overrides))])


def job_folder(settings: Settings, overrides: Sequence[str]) -> Path:
    return Path(settings["out"]) / job_name(settings, overrides)


def plan(overrides: Sequence[str]) -> dict[Path, list[str]]:
    """The overrides of a grid's jobs, by folder. A mistake in any of them is refused before the first one starts."""
    with config_loader(overrides) as loader:
        grid = expand(parse(overrides, loader))
    jobs = {}
    for job in grid:
        settings, _ = checked(job)
        if find_place(settings["trainer"] | {"num_nodes": 1}).launcher:
            raise UserError("A sweep starts its own ranks. Run it without torchrun or srun, or leave out -m.")
        folder = job_folder(settings, job)
        finished(settings, folder)
        jobs[folder] = job
    return jobs


def launch_job(settings: Settings, folder: Path) -> dict[str, Any]:
    """Run the job that was composed last, as one of the group in `folder.parent`."""
    logger = settings["logger"]
    if "group" in logger and logger["group"] is None:
        logger = logger | {"group": folder.parent.resolve().name}
    return launch(settings | {"out": str(folder), "logger": logger}, folder, describe_layers(), ADVICE)


def report_failure(job: str, error: Exception) -> None:
    """Say at once why a job has ended. Hydra would keep it until all the others have run."""
    if not (isinstance(error, Busy) and WORKER in os.environ):
        log.error(f"Error in {job}: {error}", exc_info=not isinstance(error, UserError))


def spread(arguments: Sequence[str], workers: int, trainer: Settings) -> None:
    """Run `kgf ARGUMENTS` in several copies at once, each with a GPU in turn and a share of the cores."""
    gpus = [str(gpu) for gpu in range(count_gpus(trainer))]
    if gpus and "CUDA_VISIBLE_DEVICES" in os.environ:
        gpus = os.environ["CUDA_VISIBLE_DEVICES"].split(",")[: len(gpus)]
    shared = {"OMP_NUM_THREADS": str(max((os.cpu_count() or 1) // workers, 1)), **os.environ, "TQDM_DISABLE": "1"}
    with stoppable(ADVICE), ExitStack() as stack:
        processes = []
        for worker in range(workers):
            own = {WORKER: str(worker)} | ({"CUDA_VISIBLE_DEVICES": gpus[worker % len(gpus)]} if gpus else {})
            processes.append(stack.enter_context(subprocess.Popen([*KGF, *arguments], env=shared | own)))
            stack.callback(processes[-1].terminate)
        for process in processes:
            process.wait()
