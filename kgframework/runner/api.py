"""Training from Python, as in a notebook."""

import csv
import hashlib
import inspect
import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore

from kgframework.data.readers.sources import read_rows
from kgframework.errors import UserError, unknown
from kgframework.files import replacing
from kgframework.inference.predictor import Predictor, load
from kgframework.inference.results import Answers
from kgframework.models.presets import preset_of
from kgframework.runner.config import GROUPS, Settings, compose, flatten, own_hydra, search_path
from kgframework.runner.folder import RUNS
from kgframework.runner.launch import checked, launch
from kgframework.runner.logs import logging_to_terminal
from kgframework.runner.overrides import key_of, quote_path, to_override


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

    `config_dir` is a folder of your own configs.
    """
    given = [*map(quote_path, overrides), *search_path([config_dir] if config_dir else [])]
    if isinstance(keywords.get("model"), type):
        keywords["model"] = preset_of(keywords["model"]) or _register(keywords["model"])
    for group in GROUPS:
        if isinstance(keywords.get(group), str):
            given.append(f"{group}={to_override(keywords.pop(group))}")
    flat = {key: _saved(value) if hasattr(value, "columns") else value for key, value in flatten(keywords).items()}
    if flat.keys() & {"path", "dataset.path"} and "dataset" not in map(key_of, given):
        given.append("dataset=files")
    keys = flatten(compose(given))
    given += [f"{_full_key(key, keys)}={to_override(value)}" for key, value in flat.items()]

    job = checked(given)
    folder = job.own_folder()
    with logging_to_terminal():
        return Trained(folder.absolute(), launch(job, folder), job.settings)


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
