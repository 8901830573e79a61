"""A W&B run per job. It never prompts, and a missing account or server costs a job nothing but the live view."""

import logging
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

import wandb
from lightning.pytorch.loggers import WandbLogger

from kgframework.errors import UserError, unknown
from kgframework.files import replacing
from kgframework.inference.samples import sample_predictions
from kgframework.inference.saved import read
from kgframework.runner.checks import check_value
from kgframework.runs import METRICS, measured, summary

log = logging.getLogger(__name__)

MODES = ("online", "offline", "disabled")
START_SECONDS, FINISH_SECONDS = 20, 180  # the longest waits for a server
SAMPLES = 20
NAMELESS = ("by_arity", "by_slot", "by_kind", "by_novelty")  # breakdowns that hold no name from the data
FIGURES = (*METRICS, "queries")


class CurveLogger(WandbLogger):
    """Counts epochs from 1, as result.json does. The metrics of whole splits belong in the summary, not in a curve."""

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        if not {"valid/queries", "test/queries"} & metrics.keys():
            super().log_metrics({**metrics, **({"epoch": metrics["epoch"] + 1} if "epoch" in metrics else {})}, step)


def logs_names(settings: dict[str, Any]) -> bool:
    """Unless asked, only names from our demo data and from public benchmarks are logged, even offline."""
    dataset, asked = settings["dataset"], settings["logger"].get("names")
    return dataset["_target_"].startswith("kgframework.") and not dataset.get("path") if asked is None else asked


def report(run: wandb.Run, settings: dict[str, Any], folder: Path, result: dict[str, Any]) -> None:
    run.config.update({key: result[key] for key in ("protocol", "checksum")}, allow_val_change=True)
    run.summary.update(summary(result))  # left alone, it would hold the last epoch and not the best
    try:
        run.log(breakdowns(result, logs_names(settings)))
        asked = settings["logger"]["samples"]
        count = SAMPLES * logs_names(settings) if asked is None else asked
        if count and (settings["test"] or not settings["refit"]):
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


def breakdowns(result: dict[str, Any], names: bool) -> dict[str, wandb.Table]:
    return {
        f"{key}/{by}": wandb.Table(
            [by.removeprefix("by_"), *FIGURES],
            [[value, *(part[name] for name in FIGURES)] for value, part in parts.items()],
        )
        for key, figures in measured(result).items()
        for by, parts in figures.items()
        if by.startswith("by_") and (names or by in NAMELESS)
    }


def choose_mode(mode: str) -> str:
    if mode != "online":
        return mode
    configured = wandb.setup().settings.mode  # by WANDB_MODE, or by the commands `wandb offline` and `wandb disabled`
    if configured != "online":
        return configured
    if wandb.run is not None:  # `login` says False to a notebook that has a run of its own
        return "online" if wandb.setup().settings.api_key or not wandb.run.offline else "offline"
    return "online" if wandb.login(prompt=False, verify=False) else "offline"


def run_id(folder: Path) -> str:
    """Kept in the run folder, so that a resumed job goes on with its own run. Under a sweep agent, W&B ignores it."""
    path = folder / "wandb" / "id"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(uuid4().hex[:12])
    return path.read_text()


def start(settings: dict[str, Any], folder: Path, mode: Any, identifier: str) -> wandb.Run:
    options, names, private = settings["logger"], settings["names"], not logs_names(settings)
    if private:  # the dataset's settings, and so the command line, may name files and columns
        numbers = {key: value for key, value in settings["dataset"].items() if isinstance(value, int | float)}
        settings = settings | {"dataset": numbers}
    return wandb.init(
        project=str(options["project"]),
        entity=options["entity"] and str(options["entity"]),
        group=options["group"] and str(options["group"]),
        tags=[str(tag) for tag in options["tags"]],
        name=f"{names['model']}-{names['dataset']}-seed{settings['seed']}",
        id=identifier,
        resume="allow" if mode == "online" else None,
        reinit="create_new",  # leaves a notebook's own run alone
        config=settings,
        dir=folder,
        settings=wandb.Settings(
            mode=mode,
            x_disable_meta=private,
            silent=True,
            console="off",
            init_timeout=START_SECONDS,
            finish_timeout=FINISH_SECONDS,
        ),
    )


@contextmanager
def wandb_run(settings: dict[str, Any], folder: Path) -> Iterator[wandb.Run]:
    options = settings["logger"]
    if options["mode"] not in MODES:
        raise unknown("logger.mode", str(options["mode"]), MODES)
    check_value("logger.names", options.get("names"), bool | None)
    try:
        try:
            run = start(settings, folder, choose_mode(options["mode"]), run_id(folder))
        except (wandb.errors.CommError, TimeoutError) as error:
            log.warning(f"W&B is out of reach or refuses the key, so this run is logged offline: {error}")
            run = start(settings, folder, "offline", uuid4().hex[:12])  # W&B still holds the other id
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
