"""Grids of jobs in one folder. A job that has finished or is running is left alone, so workers can share a sweep."""

import logging
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

from hydra._internal.callbacks import Callbacks
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.core.utils import env_override
from hydra.types import HydraContext
from omegaconf import DictConfig

from kgframework.errors import UserError
from kgframework.runner.checks import check_targets
from kgframework.runner.config import composed
from kgframework.runner.faults import stoppable
from kgframework.runner.folder import RUNS, Busy, digest, job_name, material
from kgframework.runner.launch import Job, checked, chosen_out, finished, launch
from kgframework.runner.logs import logging_to_terminal
from kgframework.runner.overrides import OUT_KEYS, expand, key_of, parse, to_override
from kgframework.runner.summary import show_sweep
from kgframework.runs import read_result
from kgframework.training.cluster import count_gpus, share_of_cores

if TYPE_CHECKING:
    from kgframework.runner.search import Search

log = logging.getLogger(__name__)

ADVICE = "The same command goes on where this one stopped."
KGF = [sys.executable, "-P", "-c", "from kgframework.cli import main; main()"]
IMPORT_PATH = os.pathsep.join(sys.path)  # before the working directory is added for a class that lies there
WORKER = "KGF_WORKER"  # set for the copies that `spread` starts


def default_folder(kind: str, overrides: Sequence[str]) -> Path:
    """The same for the same command, so that repeating one continues it."""
    named = [o.partition("=")[2] for key in ("model", "dataset") for o in overrides if key_of(o) == key]
    words = [word.replace(",", "+") for word in named if word.replace(",", "").replace("_", "").isalnum()]
    return RUNS / "-".join([kind, *(word[:40] for word in words), digest(material(overrides))])


def job_folder(job: Job) -> Path:
    return Path(job.settings["out"]) / job_name(job.settings, job.overrides)


def with_folder(overrides: Sequence[str], kind: str) -> tuple[list[str], Path]:
    """The overrides of a sweep or a search with `out` spelled out, and that folder. Its first job names it."""
    [first] = expand([o for o in _parsed(overrides) if not o.is_interval_sweep()], most=1)
    with composed(first) as config:
        out, in_files = chosen_out(config, many=True), HydraConfig.get().sweeper.get("params") or {}
        overrides = [*(f"{key}={values}" for key, values in in_files.items()), *overrides]
    folder = Path(str(out)).expanduser() if out else default_folder(kind, overrides)
    return [*(o for o in overrides if key_of(o) not in OUT_KEYS), f"out={to_override(folder)}"], folder


def _parsed(overrides: Sequence[str]) -> list[Override]:
    """With a loader, from which `glob(*)` learns the options of a group."""
    with composed([override for override in overrides if key_of(override) == "hydra.searchpath"]):
        return parse(overrides, GlobalHydra.instance().config_loader())


def plan(overrides: Sequence[str]) -> dict[Path, Job]:
    """The jobs of a grid, by folder. A mistake in any of them is refused before the first one starts."""
    jobs, refusals = {job_folder(job): job for job in map(checked, expand(_parsed(overrides)))}, []
    for folder, job in jobs.items():
        if job.place.launcher:
            raise UserError("A sweep starts its own ranks. Run it without torchrun or srun, or leave out -m.")
        try:
            finished(job, folder)
        except UserError as error:
            refusals.append(str(error))
    if refusals:
        raise UserError("\n".join(refusals))
    return jobs


def run_sweep(overrides: Sequence[str], workers: int = 1) -> dict[Path, dict[str, Any] | None]:
    """Run what is unfinished of a grid whose `overrides` give `out`, and show a table. Returns results by folder."""
    jobs, leading = plan(overrides), WORKER not in os.environ
    skipped = {folder: done[1] for folder, job in jobs.items() if (done := finished(job, folder))}
    unfinished = [job for folder, job in jobs.items() if folder not in skipped]
    with logging_to_terminal():
        for folder, remark in skipped.items() if leading else ():
            log.info(f"Skipping {folder.name}, which has finished already.{remark}")
        if unfinished and workers > 1:
            spread(["train", "-m", *overrides], workers, unfinished[0].settings["trainer"]["accelerator"])
        elif unfinished:
            _hand_to_launcher(unfinished, [override for override in overrides if key_of(override).startswith("hydra")])
    results = {folder: read_result(folder) for folder in jobs}
    notes = {folder: "skipped, other code" if remark else "skipped" for folder, remark in skipped.items()}
    if leading:
        show_sweep([(job.overrides, results[folder], notes.get(folder, "")) for folder, job in jobs.items()])
    return results


def run_search(overrides: Sequence[str], trials: int, workers: int = 1) -> "Search":
    if not find_spec("optuna"):
        raise UserError("A search needs the optional dependency Optuna: pip install optuna")
    from kgframework.runner.search import Search

    overrides, folder = with_folder(overrides, "search")
    search = Search(overrides, folder)
    with logging_to_terminal():
        if workers > 1:
            spread(["search", f"--trials={trials}", *overrides], workers, search.settings["trainer"]["accelerator"])
        search.run(trials)  # after workers, only what one of them has left
    if WORKER not in os.environ and not search.ranked():
        raise UserError(f"No trial in {folder} came to a result. Mend the cause, then raise --trials or delete it.")
    return search


def _hand_to_launcher(jobs: Sequence[Job], for_hydra: list[str]) -> None:
    """Hydra's sweeper would also queue the jobs that have finished, so its launcher is called directly."""
    out = to_override(jobs[0].settings["out"])
    folders = [f"hydra.sweep.dir={out}", "hydra.sweep.subdir=.", "hydra.job.chdir=false", "hydra.mode=MULTIRUN"]
    # submitit starts Python in the working directory, from which Hydra would import any hydra_plugins.
    safe_path = env_override({"PYTHONSAFEPATH": "1", "PYTHONPATH": IMPORT_PATH})
    with composed([*jobs[0].overrides, *for_hydra, *folders]) as config, safe_path, _outliving_lost_jobs():
        context = HydraContext(GlobalHydra.instance().config_loader(), Callbacks(config))
        launcher = Plugins.instance().instantiate_launcher(context, _run_job, config)
        context.callbacks.on_multirun_start(config=config, config_name="config")
        try:
            for returned in launcher.launch([job.overrides for job in jobs], initial_job_idx=0):
                _ = returned and returned.return_value  # raises what the job has raised
        except Exception as error:  # as when there is no Slurm, or it refuses the jobs
            log.error(f"The launcher failed: {error}")
        context.callbacks.on_multirun_end(config=config, config_name="config")


@contextmanager
def _outliving_lost_jobs() -> Iterator[None]:
    """Hydra's submitit launcher gives up at the first job that was killed, while the others are still running."""
    if "submitit" not in HydraConfig.get().launcher._target_:
        yield
        return
    import submitit

    def results(job: Any, original: Any = submitit.Job.results) -> list[Any]:
        try:
            return original(job)
        except (submitit.core.utils.UncompletedJobError, submitit.core.utils.FailedJobError):
            log.error(f"Job {job.job_id} was ended from outside or has failed. Its output is in {job.paths.folder}")
            return [None]

    with patch.object(submitit.Job, "results", results):
        yield


def _run_job(config: DictConfig) -> None:
    """A launcher may call this on another machine."""
    job = Job.of(config)
    with logging_to_terminal():
        try:
            check_targets(job.settings)
            launch_job(job)
        except Exception as error:
            report_failure(job_folder(job).name, error)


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
    shared = share_of_cores(workers) | {"TQDM_DISABLE": "1"}
    with stoppable(ADVICE), ExitStack() as stack:
        processes = []
        for worker in range(workers):
            own = {WORKER: str(worker)} | ({"CUDA_VISIBLE_DEVICES": gpus[worker % len(gpus)]} if gpus else {})
            processes.append(stack.enter_context(subprocess.Popen([*KGF, *arguments], env=shared | own)))
            stack.callback(processes[-1].terminate)
        for process in processes:
            process.wait()
