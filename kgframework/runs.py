"""The one reader of run folders: their file names, their format, and the result and settings of a finished run."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from kgframework.errors import UserError

RUN_FORMAT = 1  # the version of a run folder as a whole, recorded in result.json and in the checkpoint
CONFIG, LOG, RESULT, CHECKPOINT = "config.yaml", "run.log", "result.json", "checkpoints/last.ckpt"
MODEL, RANKS = "model.pt", "ranks.csv"
METRICS = ("mrr", "hits@1", "hits@3", "hits@5", "hits@10")


@dataclass(frozen=True, eq=False)
class FinishedRun:
    folder: Path
    result: dict[str, Any]
    settings: dict[str, Any]

    @cached_property
    def metrics(self) -> dict[str, float]:
        return summary(self.result)

    @property
    def hardware(self) -> str:
        processes = self.result["processes"]
        return self.result["hardware"] + (f", {processes} processes" if processes > 1 else "")

    @property
    def benchmark(self) -> str | None:
        """The benchmark whose pinned files the run read. Only then do published figures compare with it."""
        return self.result["benchmark"]

    @property
    def refit(self) -> bool:
        """Whether the tested model was trained on the valid facts too."""
        return self.result.get("refit", False)


def measured(result: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The parts of a result that hold metrics: `valid`, `test`, `test_sampled` and so on."""
    return {key: part for key, part in result.items() if isinstance(part, dict) and "mrr" in part}


def summary(result: Mapping[str, Any]) -> dict[str, float]:
    """A run's costs and metrics under flat keys, such as `seconds/train`, `test/mrr` and `test/u_ent/mrr`."""
    values = {key: result[key] for key in ("parameters", "epochs", "best_epoch", "peak_memory_mb")}
    values |= {f"seconds/{phase}": seconds for phase, seconds in result["seconds"].items()}
    for key, part in measured(result).items():
        values |= {f"{key}/{name}": value for name, value in part.items() if isinstance(value, int | float)}
        for group, metrics in (part.get("by_novelty", {}) | part.get("by_kind", {})).items():
            values |= {f"{key}/{group}/{name}": metrics[name] for name in METRICS}
    return values


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """
    >>> flatten({"seed": 0, "model": {"dim": 8}})
    {'seed': 0, 'model.dim': 8}
    """
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def check_format(path: Path, found: int, newest: int = RUN_FORMAT) -> None:
    if found > newest:
        raise UserError(
            f"{path} comes from a newer kgframework: it has format {found}, and this one reads up to {newest}. "
            "Upgrade kgframework."
        )


def read_result(folder: Path) -> dict[str, Any] | None:
    """The content of result.json, or None if the run has not finished."""
    path = folder / RESULT
    try:
        result = json.loads(path.read_bytes())
        check_format(folder, result["format"])
        summary(result)
        return _migrated(result, folder)
    except FileNotFoundError:
        return None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise UserError(
            f"{path} is damaged, or is not the result of a run. If you delete it, the run's command writes it again."
        ) from None


def read_settings(folder: Path) -> dict[str, Any] | None:
    """The content of config.yaml, or None if that is missing or does not hold the settings of a run."""
    try:
        settings = yaml.safe_load((folder / CONFIG).read_bytes())
    except (FileNotFoundError, yaml.YAMLError):
        return None
    return settings if isinstance(settings, dict) and "dataset" in settings else None


def read_run(folder: Path) -> FinishedRun:
    result, settings = read_result(folder), read_settings(folder)
    if result is None:
        raise UserError(f"The run in {folder} has not finished.")
    if settings is None:
        raise UserError(f"{folder / CONFIG} is missing or damaged, so the settings of this run are not known.")
    return FinishedRun(folder, result, settings)


def run_folders(paths: Iterable[Path]) -> list[Path]:
    """The folder of every run, finished or not, in or under `paths`. A file of a run stands for its folder."""
    found: dict[Path, Path] = {}
    for path in map(Path.expanduser, paths):
        if not path.exists():
            raise UserError(f"There is no {path}.")
        root = path if path.is_dir() else path.parent
        search = root.rglob if path.is_dir() else root.glob
        finished = {file.parent for file in search(RESULT)}
        if not finished:
            raise UserError(f"{root} holds no finished run: there is no {RESULT} in or under it.")
        started = {file.parent for file in search(CONFIG) if (file.parent / CHECKPOINT).parent.is_dir()}
        found |= {folder.resolve(): folder for folder in sorted(finished | started)}
    return list(found.values())


def model_name(name: str, settings: Mapping[str, Any]) -> str:
    """Today's name of a run's model. In version 0.1.0, `metanir` had the counts of walks by default."""
    return "metanir_walks" if name == "metanir" and settings.get("model", {}).get("overlaps") else name


def _migrated(result: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Version 0.1.0 wrote no `benchmark`. Its settings named one, and a note said if the files were not that one's."""
    settings = read_settings(folder) or {}
    if "benchmark" not in result:
        dataset = settings.get("dataset", {})
        other_files = dataset.get("format") or any(note.startswith("The files differ") for note in result["notes"])
        result["benchmark"] = None if other_files else dataset.get("name")
    return result | {"model": model_name(result["model"], settings)}
