"""One run: settings -> objects -> fit -> validate -> test -> run folder."""

import gc
import json
import logging
import math
import os
import platform
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from lightning import Callback
from lightning.pytorch.callbacks import Checkpoint, EarlyStopping
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only
from omegaconf import OmegaConf

from kgframework import __version__
from kgframework.data.module import GraphDataModule
from kgframework.errors import UserError
from kgframework.evaluation.entities import rank_entities
from kgframework.evaluation.protocol import protocol
from kgframework.evaluation.ranks import metrics
from kgframework.facts import Dataset, Split
from kgframework.files import replacing
from kgframework.index import KnownAnswers
from kgframework.inference.calibration import calibrate
from kgframework.inference.predictor import Predictor
from kgframework.inference.saved import save
from kgframework.models.frequency import Frequency
from kgframework.recipe import Recipe
from kgframework.runner.checks import PLACEMENT, build, make_callbacks
from kgframework.runner.code import describe_code
from kgframework.runner.config import Settings
from kgframework.runner.folder import check_origin
from kgframework.runner.limits import check_fits, outline
from kgframework.runner.start import dataset_of, start_of, take_weights
from kgframework.runner.tracking import tracking
from kgframework.runs import CHECKPOINT, CONFIG, MODEL, RANKS, RESULT, RUN_FORMAT
from kgframework.training import hardware
from kgframework.training.callbacks import read_checkpoint
from kgframework.training.cluster import Place, count_cores, find_place, own_device
from kgframework.training.fit import fit, make_trainer, quiet_lightning
from kgframework.training.losses import choose_loss
from kgframework.training.module import LinkPredictor
from kgframework.training.refit import Refit, with_valid

log = logging.getLogger(__name__)

FLOOR_SCORES = 10**9  # queries times entities, up to which the floor is measured
LONG_WAIT = 30  # seconds
REFIT = "checkpoints/refit.ckpt"


def make_module(
    dataset: Dataset, settings: Settings, device: torch.device, start: Predictor | None = None
) -> LinkPredictor:
    make_model, recipe = partial(build, settings["model"], dataset.schema), Recipe(**settings["recipe"])
    empty = outline(make_model)
    recipe = replace(recipe, loss=choose_loss(recipe.loss, empty, device))
    check_fits(empty, recipe.loss, device)
    torch.manual_seed(settings["seed"])
    model = make_model()
    if start:
        with torch.random.fork_rng(devices=[]):
            take_weights(model, partial(build, settings["model"]), dataset.vocabulary, start)
    return LinkPredictor(model, recipe, settings["seed"], settings["rank_relations"])


def trainer_options(settings: Settings, dataset: Dataset) -> dict[str, Any]:
    options = {key: value for key, value in settings["trainer"].items() if key not in PLACEMENT}
    if options["max_epochs"] == "auto":
        options["max_epochs"] = min(max(dataset.train.facts.slots // 2000, 15), 40)
    every = options.get("check_val_every_n_epoch") or settings["recipe"].get("validate_every")
    return options | {"check_val_every_n_epoch": every or math.ceil(options["max_epochs"] / 10) or 1}


def measure_floor(dataset: Dataset, split: Split, known: KnownAnswers) -> dict[str, Any]:
    return metrics(rank_entities(Frequency(dataset.schema), split, known))


def announce_wait(module: LinkPredictor, dataset: Dataset, tested: bool) -> None:
    """Estimate the final ranking's time from what validation has cost during training."""
    progress, sample = module.progress, min(module.recipe.validation_queries, dataset.valid.facts.slots)
    ranked = sum("valid/mrr" in entry for entry in progress.history) * sample
    queries = dataset.valid.facts.slots + tested * dataset.test.facts.slots
    if (wait := queries * progress.seconds["validate"] / max(ranked, 1)) > LONG_WAIT:
        log.info(f"Ranking {queries:,} held-out queries will take about {wait:,.0f} s.")


def epochs_so_far(checkpoint: Path, settings: Settings, checksum: str) -> list[dict[str, float]]:
    """The history in a checkpoint, which must come from this run's data and code."""
    if not checkpoint.exists():
        return []
    saved = read_checkpoint(checkpoint)
    remark = check_origin(saved, settings, checksum, checkpoint.parents[1])
    log.info(f"Going on after epoch {len(saved['progress']['history'])}.{remark}")
    return saved["progress"]["history"]


@quiet_lightning()
def run(
    settings: Settings, folder: Path, place: Place | None = None, objects: Sequence[Callback | Logger] = ()
) -> dict[str, Any]:
    """Train and test as `settings` say, going on from a checkpoint in `folder`, and return what `result.json` holds.

    `objects` are the callbacks and loggers that a Python caller has made itself.
    """
    hardware.reset_peak_memory()
    started, place = time.perf_counter(), place or find_place(settings["trainer"]["strategy"])
    # Lightning's own guess would take each of Slurm's tasks for a rank, even where they run separate jobs.
    rank_zero_only.rank = place.rank  # type: ignore[attr-defined]
    device = torch.device(own_device(place, settings["trainer"]["accelerator"], settings["trainer"]["devices"]))
    if "OMP_NUM_THREADS" not in os.environ and torch.get_num_threads() > count_cores():
        torch.set_num_threads(count_cores())
    start = start_of(settings)
    dataset = dataset_of(settings, start)
    if settings["refit"] and dataset.inductive:
        raise UserError("refit=true needs one fixed graph. On inductive data, valid has entities of its own.")
    for note in dataset.notes:
        log.info(note)
    module, data = (
        make_module(dataset, settings, device, start),
        GraphDataModule(dataset, partial(build, settings["tasks"])),
    )
    stamp = {"format": RUN_FORMAT, "checksum": dataset.checksum, "code": describe_code(settings["model"]["_target_"])}
    history = epochs_so_far(folder / CHECKPOINT, settings, dataset.checksum)
    callbacks = [*make_callbacks(settings), *(given for given in objects if isinstance(given, Callback))]
    (folder / CHECKPOINT).parent.mkdir(parents=True, exist_ok=True)
    if place.rank == 0 and not (folder / CONFIG).exists():
        with replacing(folder / CONFIG) as file:
            file.write(OmegaConf.to_yaml(settings))

    with tracking(settings, folder, place.rank, history) as (logger, report):
        loggers = [*(given for given in objects if isinstance(given, Logger)), logger]
        options = trainer_options(settings, dataset)
        new_trainer = partial(make_trainer, place, device, stamp=stamp, logger=loggers, **options)
        trainer = new_trainer(checkpoint=folder / CHECKPOINT, callbacks=callbacks)
        fit(module, data, trainer, folder / CHECKPOINT)
        progress, tested = module.progress, settings["test"]
        announce_wait(module, dataset, tested)
        trainer.validate(module, data, verbose=False)
        measured = module.evaluations["valid"].metrics
        calibration, reliability, queries = None, None, module.recipe.validation_queries
        if place.rank == 0 and (progress.history or module.model.chances):
            calibration, reliability = calibrate(module.model.to(device), data.valid, dataset.known, queries)
        # The floor is the `frequency` model, and is measured where that costs next to nothing.
        splits = [dataset.valid, dataset.test][: 1 + tested]
        cheap = sum(split.facts.slots * split.graph.entities for split in splits) <= FLOOR_SCORES
        floor = {"valid": partial(measure_floor, dataset, data.valid, data.known)}
        if settings["refit"]:
            epochs = progress.best_epoch or len(progress.history)
            log.info(f"Training anew on train and valid, for {epochs} epochs.")
            consulted, data = module.consulted, GraphDataModule(with_valid(dataset))
            del module, trainer
            gc.collect()
            module = Refit(make_module(dataset, settings, device, start), epochs, consulted)
            epochs_so_far(folder / REFIT, settings, dataset.checksum)
            unmonitored = [c for c in callbacks if not isinstance(c, EarlyStopping | Checkpoint)]
            limits: Settings = {"limit_val_batches": 0, "min_epochs": None, "fast_dev_run": False}
            trainer = new_trainer(checkpoint=folder / REFIT, callbacks=unmonitored, **limits)
            fit(module, data, trainer, folder / REFIT)
            data.place(device)
            module.to(device).finish(data.train)  # `fit` has not, if there was nothing left to train
        if tested:
            trainer.test(module, data, verbose=False)
            measured |= module.evaluations["test"].metrics
            floor["test"] = partial(measure_floor, dataset, data.test, data.known)

        seconds = {"test": 0.0} | progress.seconds
        if settings["refit"]:
            seconds = {phase: taken + module.progress.seconds.get(phase, 0) for phase, taken in seconds.items()}
        seconds["total"] = max(time.perf_counter() - started, sum(seconds.values()))
        peak = hardware.peak_memory_mb(device)
        if place.rank == 0:
            save(folder / MODEL, module.model, data.dataset, settings, calibration=calibration)
        result = {
            **stamp,
            **settings["names"],
            "seed": settings["seed"],
            "protocol": protocol(data.dataset),
            "refit": settings["refit"],
            "benchmark": dataset.benchmark,
            "notes": list(dataset.notes),
            "versions": {
                "kgframework": __version__,
                "python": platform.python_version(),
                **{name: version(name) for name in ("torch", "lightning")},
            },
            "hardware": hardware.describe(device),
            "processes": place.processes,
            "parameters": sum(p.numel() for p in module.parameters()),
            "epochs": len(progress.history),
            "best_epoch": progress.best_epoch,
            "seconds": seconds,
            "peak_memory_mb": peak,
            **measured,
            "reliability": reliability,
            "floor": {name: measure() for name, measure in floor.items() if cheap},
            "history": progress.history,
        }
        if place.rank == 0:
            if tested:
                module.evaluations["test"].write_ranks(folder / RANKS)
            with replacing(folder / RESULT) as file:  # last, since it marks the run as finished
                json.dump(result, file, indent=1, ensure_ascii=False)
            report(result)
    return result
