"""Composing settings from `conf/` and the user's overrides."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from typing import Any, cast

import hydra
import yaml
from hydra._internal.sources_registry import SourcesRegistry
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.singleton import Singleton
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from kgframework.data.benchmarks.catalogue import dataset_configs
from kgframework.errors import UserError, unknown
from kgframework.files import CONF
from kgframework.runner.overrides import key_of, parse, quote_path, to_override
from kgframework.runs import flatten

GROUPS = ("model", "dataset", "recipe", "trainer", "logger", "callbacks")
LAYERS = ("per_model", "tuned")  # optional files that refine a recipe
TUNABLE = ("model.", "recipe.", "tasks.", "trainer.max_epochs")  # the keys that those files and searches set

Settings = dict[str, Any]


def to_settings(config: DictConfig) -> Settings:
    """The resolved settings of a job, as plain dictionaries and lists."""
    keys = [str(key) for key in config if key != "hydra"]
    job = OmegaConf.masked_copy(config, keys)
    return cast(Settings, OmegaConf.to_container(job, resolve=True, throw_on_missing=True))


def as_overrides(typed: Sequence[str], config_dirs: Sequence[str | Path], sweep: bool = False) -> list[str]:
    """Hydra's overrides for the settings that a user has `typed`, and for the user's own folders of configs."""
    paths = [Path(folder).expanduser().resolve() for folder in config_dirs]
    for path in paths:
        if not path.is_dir():
            raise UserError(f"There is no folder of configs at {path}.")
    search_path = [f"hydra.searchpath={to_override([f'file://{path}' for path in paths])}"] if paths else []
    return [*(quote_path(override, sweep) for override in typed), *search_path]


def options(group: str) -> list[str]:
    """The built-in choices of a group: its files in `conf/` and, among datasets, the benchmarks of the catalogue."""
    files = [file.stem for file in (CONF / group).glob("*.yaml")]
    return sorted([*files, *dataset_configs()] if group == "dataset" else files)


@contextmanager
def own_hydra() -> Iterator[None]:
    """Set aside the state of a caller's own Hydra app, which is global, and put it back afterwards."""

    def unrelated(stored: Settings, folder: Path) -> Settings:
        """Hydra would take a stored config for the schema of our file of the same name."""
        kept = {name: entry for name, entry in stored.items() if not (folder / name).is_file()}
        return {name: unrelated(e, folder / name) if isinstance(e, dict) else e for name, e in kept.items()}

    Plugins.instance()  # they store their configs only once, so that must come first
    before, store = Singleton._instances, copy(ConfigStore.instance())
    store.repo = unrelated(store.repo, CONF)
    for name, config in dataset_configs().items():
        store.store(name, config, group="dataset")
    ours: dict[type, Any] = {Plugins: before[Plugins], SourcesRegistry: before[SourcesRegistry], ConfigStore: store}
    Singleton._instances = ours
    try:
        yield
    finally:
        Singleton._instances = before


@contextmanager
def composed(overrides: Sequence[str]) -> Iterator[DictConfig]:
    """The config of a job. Meanwhile `HydraConfig` describes it, and `GlobalHydra` has the loader that found it."""
    parse(overrides)
    try:
        with own_hydra(), hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            config = hydra.compose("config", list(overrides), return_hydra_config=True)
            HydraConfig.instance().set_config(config)
            yield config
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
        raise _explain(error, overrides) from None


def compose(overrides: Sequence[str]) -> Settings:
    with composed(overrides) as config:
        return to_settings(config)


def _explain(error: Exception, overrides: Sequence[str]) -> UserError:
    """Hydra's own answer to a misspelt key is to suggest adding it."""
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        return unknown(group, name, error.options)
    if match := re.match("Could not override '([^']+)'.\nTo append", str(error)):
        key = match[1]
        keys = [*GROUPS, *flatten(compose([override for override in overrides if key_of(override) != key]))]
        if key in ("dataset.path", "dataset.format", "dataset.labels") and key not in keys:
            return UserError(f"This dataset takes no {key}. For your own facts, add dataset=files.")
        return unknown_key(key, keys)
    if str(error).startswith("Config group override must be"):
        return UserError("A group of settings is chosen by name, as in model=ram, and left out with ~, as in ~tuned.")
    if str(error).startswith("Ambiguous value"):
        return UserError(f"{str(error).splitlines()[0]}. To try each value, add -m; for a list, write [a,b].")
    return UserError(str(error).partition("\nConfig search path")[0] or f"Cannot compose {' '.join(overrides)}.")


def unknown_key(key: str, keys: Sequence[str]) -> UserError:
    """Matches by the last part of a key, since the section that keys share would make them all look alike."""
    section, _, name = key.rpartition(".")
    elsewhere = [other for other in keys if other.rpartition(".")[2] == name]
    if elsewhere:
        return UserError(f"Unknown setting {key!r}. Did you mean {' or '.join(map(repr, elsewhere))}?")
    siblings = [other.rpartition(".")[2] for other in keys if other.rpartition(".")[0] == section]
    return unknown(f"{section} setting".lstrip(), name, siblings) if siblings else unknown("setting", key, keys)


def describe_layers() -> list[str]:
    """Lines on which of the optional files refined the settings that `HydraConfig` describes."""
    hydra_config = HydraConfig.get()
    choices, sources = hydra_config.runtime.choices, hydra_config.runtime.config_sources
    roots = [Path(source.path) for source in sources if source.schema == "file"]
    found = {}
    for layer in LAYERS:
        name = f"{layer}/{choices.get(layer)}.yaml"
        if any((root / name).is_file() for root in roots):
            found[layer] = name
        elif any(override.startswith(f"{layer}=") for override in hydra_config.overrides.task):
            raise UserError(f"There is no {name} in {' or '.join(map(str, roots))}.")
    recipe, model, dataset = choices["recipe"], choices["model"], choices["dataset"]
    lines = [f"Settings: {', '.join([f'recipe/{recipe}.yaml', *found.values()])}"]
    if recipe == "pretrained" and "per_model" not in found:
        raise UserError(f"There is no pretrained {model}. Add model=witness, or choose another recipe.")
    if recipe == "paper" and "tuned" not in found:
        fallback = "its authors' general ones" if found else "the generic ones of recipe/paper.yaml"
        lines.append(f"{model} has no paper settings for {dataset}, so it trains with {fallback}.")
    return lines
