"""Starting, continuing or skipping one job, on as many processes as its settings ask for."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from kgframework.errors import UserError
from kgframework.runner.checks import check_settings, check_targets
from kgframework.runner.config import Settings, composed, describe_layers, flatten, to_settings
from kgframework.runner.ddp import run_on_ranks
from kgframework.runner.faults import explained, how_to_continue, stoppable
from kgframework.runner.folder import RUNS, check_origin, claim, job_name, new_folder, settings_in
from kgframework.runner.logs import logging_to_file
from kgframework.runner.overrides import key_of
from kgframework.runs import read_result
from kgframework.training.cluster import Place, choose_gpus, find_place

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    settings: Settings
    overrides: list[str]
    notes: list[str]  # on where the settings come from
    place: Place  # of this process
    objects: Sequence[Any] = ()  # callbacks and loggers from Python

    @classmethod
    def of(cls, config: DictConfig) -> Self:
        """The job that Hydra has composed. Quick checks go first, before torch is imported."""
        settings, notes = to_settings(config), describe_layers()
        check_settings(settings)
        settings["out"] = chosen_out(config)
        return cls(settings, list(HydraConfig.get().overrides.task), notes, find_place(settings["trainer"]["strategy"]))

    def own_folder(self) -> Path:
        """The folder of a run that is no part of a sweep."""
        if self.settings["out"]:
            return Path(str(self.settings["out"])).expanduser()
        if self.place.launcher:  # every rank must come to the same name
            return RUNS / job_name(self.settings, self.overrides)
        with explained(RUNS):
            return new_folder(self.settings)


def chosen_out(config: DictConfig, many: bool = False) -> Any:
    """Hydra's own names for the folder of a run and of a sweep mean `out` as well."""
    hydra_config = HydraConfig.get()
    typed = {key_of(override) for override in [*hydra_config.overrides.task, *hydra_config.overrides.hydra]}
    folders = {"hydra.run.dir": hydra_config.run.dir, "hydra.sweep.dir": hydra_config.sweep.dir}
    named = {"out": config.out, **dict(sorted(folders.items(), reverse=many))}
    named = {key: folder for key, folder in named.items() if folder and (key == "out" or folder != ".")}
    if "out" in typed and len({str(named[key]) for key in named.keys() & typed}) > 1:
        raise UserError("hydra.run.dir and hydra.sweep.dir mean the same as out. Name one folder.")
    if "hydra.sweep.subdir" in typed and "hydra.sweep.subdir=." not in hydra_config.overrides.hydra:
        raise UserError("hydra.sweep.subdir cannot be set: a job's folder is named after its settings.")
    return next(iter(named.values()), None)


def checked(overrides: Sequence[str]) -> Job:
    with composed(overrides) as config:
        job = Job.of(config)
    check_targets(job.settings)
    return job


def finished(job: Job, folder: Path) -> tuple[dict[str, Any], str] | None:
    """The result of this very job with a remark on its code, if `folder` holds it. Anything else there is refused."""
    with explained(folder):
        settings, result = settings_in(folder, job.settings, job.overrides), read_result(folder)
    if result is None:
        return None
    if settings["dataset"].get("path") is None:
        return result, check_origin(result, settings, None, folder)
    from kgframework.runner.start import dataset_of, start_of

    return result, check_origin(result, settings, dataset_of(settings, start_of(settings)).checksum, folder)


def launch(job: Job, folder: Path, advice: str = "") -> dict[str, Any]:
    """The job's result. `advice` says how to go on after a signal."""
    place, trainer = job.place, job.settings["trainer"]
    if trainer["num_nodes"] > 1 and not place.launcher:
        raise UserError("Several nodes are started by torchrun or srun, with trainer=ddp: see docs/several-gpus.md.")
    if done := finished(job, folder):
        log.info(f"The run in {folder} has finished already.{done[1]}")
        return done[0]
    with ExitStack() as stack:
        stack.enter_context(explained(folder))
        if place.rank == 0:
            stack.enter_context(claim(folder))
            if done := finished(job, folder):  # by another job, a moment ago
                return done[0]
            stack.enter_context(logging_to_file(folder))
        stack.enter_context(stoppable(advice or how_to_continue(folder)))
        stack.enter_context(explained(folder))  # again, so that the log holds the explanation
        settings = settings_in(folder, job.settings, job.overrides)
        for line in ["Training {model} on {dataset} in ".format(**settings["names"]) + str(folder), *job.notes]:
            log.info(line)
        if kept := [f"{k}={v}" for k, v in flatten(settings).items() if flatten(job.settings).get(k, v) != v]:
            log.info(f"The run keeps the defaults that it began with: {' '.join(kept)}")
        if not place.launcher and (count := len(choose_gpus(trainer["accelerator"], trainer["devices"]))) > 1:
            return run_on_ranks(count, settings, folder, job.objects)
        from kgframework.runner.run import run

        return run(settings, folder, place, job.objects)
