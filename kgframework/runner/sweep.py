"""Grids of jobs in one folder. A job that has finished or is running is left alone, so workers can share a sweep."""

import logging
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra.core.global_hydra import GlobalHydra

from kgframework.errors import UserError
from kgframework.runner.config import composed
from kgframework.runner.faults import stoppable
from kgframework.runner.folder import RUNS, Busy, digest, job_name, material
from kgframework.runner.launch import Job, checked, finished, launch
from kgframework.runner.overrides import expand, key_of, parse
from kgframework.training.cluster import count_gpus

log = logging.getLogger(__name__)

ADVICE = "The same command goes on where this one stopped."
KGF = [sys.executable, "-P", "-c", "from kgframework.cli import main; main()"]
WORKER = "KGF_WORKER"  # set for the copies that `spread` starts


def default_folder(kind: str, overrides: Sequence[str]) -> Path:
    """The same for the same command, so that repeating one continues it."""
    named = [o.partition("=")[2] for key in ("model", "dataset") for o in overrides if key_of(o) == key]
    words = [word.replace(",", "+") for word in named if word.replace(",", "").replace("_", "").isalnum()]
    return RUNS / "-".join([kind, *(word[:40] for word in words), digest(material(overrides))])


def job_folder(job: Job) -> Path:
    return Path(job.settings["out"]) / job_name(job.settings, job.overrides)


def plan(overrides: Sequence[str]) -> dict[Path, Job]:
    """The jobs of a grid, by folder. A mistake in any of them is refused before the first one starts."""
    with composed([override for override in overrides if key_of(override) == "hydra.searchpath"]):
        grid = expand(parse(overrides, GlobalHydra.instance().config_loader()))
    jobs = {job_folder(job): job for job in map(checked, grid)}
    for folder, job in jobs.items():
        if job.place.launcher:
            raise UserError("A sweep starts its own ranks. Run it without torchrun or srun, or leave out -m.")
        finished(job, folder)
    return jobs


def launch_job(job: Job) -> dict[str, Any]:
    """Run a job as one of the group in its folder `out`."""
    folder, logger = job_folder(job), job.settings["logger"]
    if "group" in logger and logger["group"] is None:
        logger = logger | {"group": folder.parent.resolve().name}
    return launch(replace(job, settings=job.settings | {"out": str(folder), "logger": logger}), folder, ADVICE)


def report_failure(job: str, error: Exception) -> None:
    """Say at once why a job has ended. Hydra would keep it until all the others have run."""
    if not (isinstance(error, Busy) and WORKER in os.environ):
        log.error(f"Error in {job}: {error}", exc_info=not isinstance(error, UserError))


def spread(arguments: Sequence[str], workers: int, accelerator: str) -> None:
    """Run `kgf ARGUMENTS` in several copies at once, each with a GPU in turn and a share of the cores."""
    gpus = [str(gpu) for gpu in range(count_gpus(accelerator))]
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
