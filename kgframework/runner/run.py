"""One run: settings -> objects -> fit -> test -> run folder."""

import json
import logging
import platform
import time
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.utilities import rank_zero_only
from omegaconf import OmegaConf

from kgframework import __version__
from kgframework.data.batches import Batches
from kgframework.data.module import GraphDataModule
from kgframework.evaluation.entities import rank_entities
from kgframework.evaluation.protocol import evaluate, protocol
from kgframework.evaluation.ranks import metrics
from kgframework.facts import Dataset, Split
from kgframework.files import replacing
from kgframework.inference.saved import save
from kgframework.models.base import members
from kgframework.models.frequency import Frequency
from kgframework.recipe import Recipe
from kgframework.runner.checks import build
from kgframework.runner.config import Settings
from kgframework.runner.folder import check_origin
from kgframework.runner.limits import check_fits, outline
from kgframework.runner.tracking import tracking
from kgframework.runs import CHECKPOINT, CONFIG, RESULT, RUN_FORMAT
from kgframework.training import hardware
from kgframework.training.callbacks import read_checkpoint
from kgframework.training.cluster import Place, count_gpus, find_place
from kgframework.training.fit import fit, make_trainer
from kgframework.training.losses import choose_loss
from kgframework.training.module import LinkPredictor, Progress

log = logging.getLogger(__name__)

FLOOR_SCORES = 10**9  # queries times entities, up to which the floor is measured
LONG_WAIT = 30  # seconds


def make_module(dataset: Dataset, settings: Settings, device: torch.device) -> LinkPredictor:
    make_model, recipe = partial(build, settings["model"], dataset.schema), Recipe(**settings["recipe"])
    empty = outline(make_model)
    recipe = replace(recipe, loss=choose_loss(recipe.loss, dataset.train.entities * len(members(empty)), device))
    check_fits(empty, recipe.loss, device)
    torch.manual_seed(settings["seed"])
    return LinkPredictor(make_model(), recipe, make_data(dataset, recipe, settings), settings["seed"])


def measure_floor(data: GraphDataModule, splits: dict[str, Split]) -> dict[str, Any]:
    """The figures of the `frequency` model, where they cost next to nothing."""
    if sum(split.facts.slots * split.graph.entities for split in splits.values()) > FLOOR_SCORES:
        return {}
    floor = Frequency(data.dataset.schema)
    return {name: metrics(rank_entities(floor, split, data.known)) for name, split in splits.items()}


def make_data(dataset: Dataset, recipe: Recipe, settings: Settings) -> GraphDataModule:
    shared = {"batch_size": recipe.batch_size, "seed": settings["seed"]}
    if dataset.inductive:
        return GraphDataModule(dataset, partial(build, settings["tasks"], **shared))
    return GraphDataModule(dataset, partial(Batches, examples=recipe.examples, grouped=recipe.grouped, **shared))


def seconds_per_query(progress: Progress, recipe: Recipe, valid: Split) -> float:
    """What ranking has cost during training."""
    ranked = sum("valid/mrr" in entry for entry in progress.history) * min(recipe.validation_queries, valid.facts.slots)
    return progress.seconds["validate"] / max(ranked, 1)


def run(settings: Settings, folder: Path, place: Place | None = None) -> dict[str, Any]:
    """Train and test as `settings` say, going on from a checkpoint in `folder`, and return what `result.json` holds."""
    started = time.perf_counter()
    hardware.reset_peak_memory()
    place = place or find_place(settings["trainer"]["strategy"])
    device = torch.device("cuda" if count_gpus(settings["trainer"]["accelerator"]) else "cpu")
    dataset: Dataset = build(settings["dataset"])
    for note in dataset.notes:
        log.info(note)
    module = make_module(dataset, settings, device)
    model, recipe, data = module.model, module.recipe, module.data

    checkpoint = folder / CHECKPOINT
    if checkpoint.exists():
        saved = read_checkpoint(checkpoint)
        check_origin(saved, dataset.checksum, folder)
        log.info(f"Going on after epoch {len(saved['progress']['history'])}.")
        del saved
    # Lightning's own guess would take each of Slurm's tasks for a rank, even where they run separate jobs.
    rank = rank_zero_only.rank = place.rank  # type: ignore[attr-defined]
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    if rank == 0 and not (folder / CONFIG).exists():
        with replacing(folder / CONFIG) as file:
            file.write(OmegaConf.to_yaml(settings))
    with tracking(settings, folder, rank) as (logger, report):
        stamp = {"format": RUN_FORMAT, "checksum": dataset.checksum}
        trainer = make_trainer(place, device.type, checkpoint, logger, stamp, **settings["trainer"])
        progress = fit(module, trainer, checkpoint)

        seconds = progress.seconds | {"test": 0.0}
        measured: dict[str, Any] = {}
        splits = {"valid": data.valid, "test": data.test} if settings["test"] else {"valid": data.valid}
        for name, split in splits.items():
            before = time.perf_counter()
            if (wait := split.facts.slots * seconds_per_query(progress, recipe, data.valid)) > LONG_WAIT:
                log.info(f"Ranking {split.facts.slots:,} {name} queries will take about {wait:,.0f} s.")
            evaluation = evaluate(model, dataset, split, data.known, name, settings["rank_relations"])
            seconds["test" if name == "test" else "validate"] += time.perf_counter() - before
            measured |= evaluation.metrics

        device = trainer.strategy.root_device
        result = {
            "format": RUN_FORMAT,
            **settings["names"],
            "seed": settings["seed"],
            "protocol": protocol(dataset),
            "checksum": dataset.checksum,
            "benchmark": dataset.benchmark,
            "notes": list(dataset.notes),
            "versions": {
                "kgframework": __version__,
                "python": platform.python_version(),
                **{name: version(name) for name in ("torch", "lightning")},
            },
            "hardware": hardware.describe(device),
            "processes": trainer.world_size,
            "parameters": sum(p.numel() for p in model.parameters()),
            "epochs": len(progress.history),
            "best_epoch": progress.best_epoch,
            "seconds": seconds | {"total": max(time.perf_counter() - started, sum(seconds.values()))},
            "peak_memory_mb": hardware.peak_memory_mb(device),
            **measured,
            "floor": measure_floor(data, splits),
            "history": progress.history,
        }
        if rank == 0:
            save(folder / "model.pt", model, dataset, settings)
            if settings["test"]:
                evaluation.write_ranks(folder / "ranks.csv")
            with replacing(folder / RESULT) as file:  # last, since it marks the run as finished
                json.dump(result, file, indent=1, ensure_ascii=False)
            report(result)
    return result
