"""A W&B run per job. It never prompts, and a missing account or server costs a job nothing but the live view."""

import logging
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

import wandb

from kgframework.errors import UserError, unknown
from kgframework.files import replacing
from kgframework.inference.samples import sample_predictions
from kgframework.inference.saved import read
from kgframework.runs import METRICS, measured, summary

log = logging.getLogger(__name__)

MODES = ("online", "offline", "disabled")
START_SECONDS, FINISH_SECONDS = 20, 180  # the longest waits for a server
FIGURES = (*METRICS, "queries")


def report(run: wandb.Run, settings: dict[str, Any], folder: Path, result: dict[str, Any]) -> None:
    run.config.update({key: result[key] for key in ("protocol", "checksum")}, allow_val_change=True)
    run.summary.update(summary(result))  # left alone, it would hold the last epoch and not the best
    try:
        run.log(breakdowns(result))
        if count := settings["logger"]["samples"]:
            saved = read(folder, trust=settings["model"]["_target_"])
            assert saved.dataset
            split = saved.dataset.test if settings["test"] else saved.dataset.valid
            samples = sample_predictions(saved.model, saved.dataset, split, count, top=5)
            rows = [[sample.question, sample.truth, sample.rank, ", ".join(sample.answers)] for sample in samples]
            run.log({"samples": wandb.Table(["question", "truth", "rank", "best answers"], rows)})
        if settings["logger"]["save_model"]:
            run.log_artifact(folder / "model.pt", name=f"model-{run.id}", type="model")
    except (OSError, wandb.Error, UserError) as error:  # W&B stages these in a home that a cluster may lock
        log.warning(f"The run is complete, but W&B lacks its tables or its model: {error}")


def breakdowns(result: dict[str, Any]) -> dict[str, wandb.Table]:
    return {
        f"{key}/{by}": wandb.Table(
            [by.removeprefix("by_"), *FIGURES],
            [[value, *(part[name] for name in FIGURES)] for value, part in parts.items()],
        )
        for key, figures in measured(result).items()
        for by, parts in figures.items()
        if by.startswith("by_")
    }


def choose_mode(mode: str) -> str:
    if mode != "online":
        return mode
    configured = wandb.setup().settings.mode  # by WANDB_MODE, or by the commands `wandb offline` and `wandb disabled`
    if configured != "online":
        return configured
    return "online" if wandb.login(prompt=False, verify=False) else "offline"


def run_id(folder: Path) -> str:
    """Kept in the run folder, so that a resumed job goes on with its own run."""
    path = folder / "wandb" / "id"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(uuid4().hex[:12])
    return path.read_text()


def start(settings: dict[str, Any], folder: Path, mode: Any) -> wandb.Run:
    options, names = settings["logger"], settings["names"]
    return wandb.init(
        project=str(options["project"]),
        entity=options["entity"] and str(options["entity"]),
        group=options["group"] and str(options["group"]),
        tags=[str(tag) for tag in options["tags"]],
        name=f"{names['model']}-{names['dataset']}-seed{settings['seed']}",
        id=run_id(folder),
        resume="allow" if mode == "online" else None,
        reinit="create_new",  # leaves a notebook's own run alone
        config=settings,
        dir=folder,
        settings=wandb.Settings(
            mode=mode, silent=True, console="off", init_timeout=START_SECONDS, finish_timeout=FINISH_SECONDS
        ),
    )


@contextmanager
def wandb_run(settings: dict[str, Any], folder: Path) -> Iterator[wandb.Run]:
    options = settings["logger"]
    if options["mode"] not in MODES:
        raise unknown("logger.mode", str(options["mode"]), MODES)
    try:
        try:
            run = start(settings, folder, choose_mode(options["mode"]))
        except (wandb.errors.CommError, TimeoutError) as error:
            log.warning(f"W&B is out of reach, so this run is logged offline: {error}")
            run = start(settings, folder, "offline")
    except (wandb.Error, ValueError) as error:
        raise UserError(f"W&B could not start: {error}\nCheck the logger settings, or use logger=csv.") from None
    run.define_metric("*", step_metric="epoch")
    if run.offline:
        log.info(f"W&B is offline. To upload later: wandb sync {shlex.quote(str(folder / 'wandb'))}/offline-run-*")
    elif not run.disabled:
        log.info(f"W&B: {run.url}")
    exit_code = 1
    try:
        yield run
        exit_code = 0
    finally:
        run.finish(exit_code)
