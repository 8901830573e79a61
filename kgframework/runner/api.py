"""Training from Python, as in a notebook."""

import csv
import hashlib
import inspect
import io
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from lightning import Callback
from lightning.pytorch.loggers import Logger

from kgframework.data.readers.sources import read_rows
from kgframework.errors import UserError, unknown
from kgframework.files import replacing
from kgframework.inference.load import load
from kgframework.inference.predictor import Predictor
from kgframework.inference.results import Answers
from kgframework.models.presets import preset_of
from kgframework.runner.checks import TRAINER_KEYS
from kgframework.runner.code import describe_code
from kgframework.runner.config import GROUPS, Settings, as_overrides, compose, flatten, own_hydra
from kgframework.runner.folder import RUNS
from kgframework.runner.launch import checked, launch
from kgframework.runner.logs import logging_to_terminal
from kgframework.runner.overrides import key_of, to_override
from kgframework.runner.sweep import job_folder, run_search, run_sweep, with_folder
from kgframework.runs import read_run


@dataclass(frozen=True)
class Trained:
    """A finished run. `result` is what its result.json holds."""

    folder: Path
    result: dict[str, Any] = field(repr=False)
    settings: Settings = field(repr=False)

    @cached_property
    def predictor(self) -> Predictor:
        return load(self.folder, trust=self.settings["model"]["_target_"])

    def predict(self, *question: Any, **options: Any) -> Answers:
        """As `kgframework.load(folder).predict(...)`."""
        return self.predictor.predict(*question, **options)


@own_hydra()
def train(*overrides: str, config_dir: str | Path | None = None, **keywords: Any) -> Trained:
    """Do what `kgf train` does, and return the run.

        train(model="hysae_e", dataset="fb_auto", out="runs/fb")
        train(path="facts.tsv", dim=128, max_epochs=20)         a keyword is the last part of a setting's key
        train(path=frame)                                       a data frame, which is kept under runs/frames
        train(recipe={"lr": 0.01}, dataset={"seed": 1})         or names its section
        train("model=ram", "recipe.lr=0.01")                    overrides as on the command line
        train(model=MyModel, dim=64)                            a class of your own, with its default keywords

        train(callbacks=[EarlyStopping(...)], logger=MyLogger())  Lightning's objects, or names from conf/

    `config_dir` is a folder of your own configs.
    """
    describe_code.cache_clear()  # a notebook may have reloaded the model's module
    objects = _take_objects(keywords)
    given = as_overrides(overrides, [config_dir] if config_dir else [])
    if isinstance(keywords.get("model"), type):
        keywords["model"] = preset_of(keywords["model"]) or _register(keywords["model"])
    for group in GROUPS:
        if isinstance(keywords.get(group), str | list):
            given.append(f"{group}={to_override(keywords.pop(group))}")
    flat = {key: _saved(value) if hasattr(value, "columns") else value for key, value in flatten(keywords).items()}
    if flat.keys() & {"path", "dataset.path"} and "dataset" not in map(key_of, given):
        given.append("dataset=files")
    keys = flatten(compose(given)) | {f"trainer.{key}": None for key in TRAINER_KEYS}
    for keyword, value in flat.items():
        key = _full_key(keyword, keys)
        given.append(f"{'++' if key.startswith('trainer.') else ''}{key}={to_override(value)}")

    job = replace(checked(given), objects=objects)
    job.settings["callbacks"] |= {f"given_{i}": _describe(o) for i, o in enumerate(objects) if isinstance(o, Callback)}
    folder = job.own_folder()
    with logging_to_terminal():
        result = launch(job, folder)  # under torchrun, only the first process has written it
    return Trained(folder.absolute(), result, job.settings)


def sweep(*overrides: str, config_dir: str | Path | None = None, jobs: int = 1) -> list[Trained]:
    """Do what `kgf train -m` does, as in `sweep("model=ram,hysae_e", "seed=0,1")`. Returns the finished runs."""
    describe_code.cache_clear()
    given, _ = with_folder(as_overrides(overrides, [config_dir] if config_dir else [], sweep=True), "sweep")
    return [_trained(folder) for folder, result in run_sweep(given, jobs).items() if result]


def search(*overrides: str, trials: int = 20, config_dir: str | Path | None = None, jobs: int = 1) -> list[Trained]:
    """Do what `kgf search` does, and return the trials' runs, best first."""
    describe_code.cache_clear()
    done = run_search(as_overrides(overrides, [config_dir] if config_dir else []), trials, jobs)
    done.write_best()
    return [_trained(job_folder(checked(done.overrides(trial.params)))) for trial in done.ranked()]


def _trained(folder: Path) -> Trained:
    run = read_run(folder)
    return Trained(folder.absolute(), run.result, run.settings)


def _take_objects(keywords: dict[str, Any]) -> list[Any]:
    """Take callbacks and loggers out of `keywords`, and leave the names of files in conf/."""
    objects = []
    for group, kind in ("callbacks", Callback), ("logger", Logger):
        items = keywords[group] if isinstance(keywords.get(group), list | tuple) else [keywords.get(group)]
        if made := [item for item in items if isinstance(item, kind)]:
            objects += made
            keywords[group] = [item for item in items if item not in made] or ("csv" if kind is Logger else "none")
    return objects


def _describe(callback: Callback) -> str:
    """What tells this callback from another in config.yaml, so that a run is not taken for one with other callbacks."""
    values = {name: getattr(callback, name, None) for name in inspect.signature(type(callback)).parameters}
    plain = [f"{k}={v!r}" for k, v in values.items() if isinstance(v, int | float | str) and k != "dirpath"]
    return f"{type(callback).__name__}({', '.join(plain)})"


def _saved(frame: Any) -> Path:
    """A run names a file, so a data frame is written to one whose name its content fixes."""
    rows, text = read_rows(frame), io.StringIO()
    csv.writer(text).writerows(rows.lines(rows.row.unique()))
    path = RUNS / "frames" / f"{hashlib.sha256(text.getvalue().encode()).hexdigest()[:16]}.csv"
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(f"sep=,\n{text.getvalue()}")
    return path


def _full_key(keyword: str, keys: Mapping[str, Any]) -> str:
    if keyword in keys or "." in keyword:
        return keyword
    matches = [key for key in keys if key.endswith(f".{keyword}") and not key.startswith("names.")]
    if len(matches) > 1:
        section = matches[0].partition(".")[0]
        raise UserError(f"{keyword} could be {' or '.join(matches)}. Say which, as in {section}={{{keyword!r}: ...}}.")
    if not matches:
        raise unknown("keyword", keyword, {key.rpartition(".")[2] for key in keys})
    return matches[0]


def _register(model: type) -> str:
    """Make a class an option of the `model` group, as its YAML file would."""
    _schema, *parameters = inspect.signature(model).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    defaults = {p.name: None if p.default is p.empty else p.default for p in named}
    node = {
        name: value for name, value in defaults.items() if isinstance(value, int | float | str | tuple | list | None)
    }
    ConfigStore.instance().store(model.__name__, {"_target_": f"{model.__module__}.{model.__name__}", **node}, "model")
    return model.__name__
