"""Starting, continuing or skipping one job, on as many processes as its settings ask for."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from kgframework.runner.checks import build, check_settings, check_targets
from kgframework.runner.config import Settings, compose, describe_layers
from kgframework.runner.ddp import run_on_ranks
from kgframework.runner.faults import explained, how_to_continue, stoppable
from kgframework.runner.folder import (
    RUNS,
    check_origin,
    check_owner,
    claim,
    job_name,
    new_folder,
)
from kgframework.runner.logs import logging_to_file
from kgframework.runs import read_result
from kgframework.training.cluster import count_devices, find_place

log = logging.getLogger(__name__)


def choose_folder(settings: Settings, overrides: Sequence[str]) -> Path:
    """The folder of a run that is no part of a sweep."""
    if settings["out"]:
        return Path(str(settings["out"])).expanduser()
    if find_place(settings["trainer"]).launcher:  # every rank must come to the same name
        return RUNS / job_name(settings, overrides)
    with explained(RUNS):
        return new_folder(settings)


def checked(overrides: Sequence[str]) -> tuple[Settings, list[str]]:
    """The settings of a job, and notes on where they come from. Quick checks go first, before torch is imported."""
    settings, notes = compose(overrides), describe_layers()
    check_settings(settings)
    check_targets(settings)
    return settings, notes


def finished(settings: Settings, folder: Path) -> dict[str, Any] | None:
    """The result of this very job, if `folder` holds it. A folder that holds anything else is refused."""
    with explained(folder):
        check_owner(settings, folder)
        result = read_result(folder)
    if result is not None:
        own_files = settings["dataset"].get("path") is not None
        check_origin(result, build(settings["dataset"]).checksum if own_files else None, folder)
    return result


def launch(settings: Settings, folder: Path, notes: Sequence[str] = (), advice: str = "") -> dict[str, Any]:
    """The job's result. `notes` open its log, and `advice` says how to go on after a signal."""
    place = find_place(settings["trainer"])
    if (result := finished(settings, folder)) is not None:
        log.info(f"The run in {folder} has finished already.")
        return result
    with ExitStack() as stack:
        stack.enter_context(explained(folder))
        if place.rank == 0:
            lock = stack.enter_context(claim(folder))
            if (result := finished(settings, folder)) is not None:  # by another job, a moment ago
                return result
            stack.enter_context(logging_to_file(folder))
        stack.enter_context(stoppable(advice or how_to_continue(folder)))
        stack.enter_context(explained(folder))  # again, so that the log holds the explanation
        for line in ["Training {model} on {dataset} in ".format(**settings["names"]) + str(folder), *notes]:
            log.info(line)
        if not place.launcher and (count := count_devices(settings["trainer"])) > 1:
            return run_on_ranks(settings, folder, count, lock)
        from kgframework.runner.run import run

        return run(settings, folder)
