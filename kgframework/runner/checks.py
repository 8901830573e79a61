"""Settings as the keywords of a call: a misspelt key or a wrong type is refused by the signature that it misses."""

import inspect
import json
import re
import sys
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any, Literal

import hydra
import yaml
from hydra.errors import InstantiationException
from pydantic import Field, NonNegativeInt, PositiveInt, TypeAdapter, ValidationError

from kgframework.errors import UserError, unknown
from kgframework.recipe import Recipe
from kgframework.runner.config import CONF, GROUPS, Settings, flatten, unknown_key

# Settings that take less than their type, or than Lightning's Trainer, allows.
NARROWER = {
    "seed": Annotated[int, Field(ge=0, lt=2**63)],
    "trainer.accelerator": Literal["auto", "cpu", "gpu", "cuda"],
    "trainer.strategy": Literal["auto", "ddp"],
    "trainer.max_epochs": NonNegativeInt | Literal["auto"],
    "trainer.num_nodes": PositiveInt,
    "trainer.devices": PositiveInt | Annotated[list[int], Field(min_length=1)] | Literal["auto", -1],
}
PLACEMENT = ("accelerator", "devices", "num_nodes", "strategy")  # the runner acts on these, and Lightning on the rest
TRAINER_KEYS = (
    *PLACEMENT,
    *("max_epochs", "min_epochs", "max_steps", "max_time", "fast_dev_run", "limit_train_batches"),
    *("accumulate_grad_batches", "gradient_clip_val", "gradient_clip_algorithm", "sync_batchnorm"),
    *("check_val_every_n_epoch", "num_sanity_val_steps", "deterministic", "benchmark", "detect_anomaly"),
    *("log_every_n_steps", "profiler", "enable_progress_bar", "enable_model_summary"),
)
INSTEAD = {  # for keys of Lightning's Trainer that a run cannot obey
    "precision": "recipe.precision=float32 or bfloat16",
    "callbacks": "callbacks=NAME, or in Python train(callbacks=[...])",
    "logger": "logger=NAME, or in Python train(logger=...)",
    "val_check_interval": "recipe.validate_every=EPOCHS",
    "limit_val_batches": "recipe.validation_queries=COUNT",
    "limit_test_batches": "test=false",
    "default_root_dir": "out=FOLDER",
}
WORDS = {  # for pydantic's
    "a valid boolean": "true or false",
    "a valid integer": "a whole number",
    "a valid number": "a number",
    "a valid string": "text",
    "a valid array": "a list such as [1,2]",
    "an object": "a section of settings",
    "greater than or equal to": "at least",
    "less than or equal to": "at most",
    "greater than": "above",
}


def check_settings(settings: Settings) -> None:
    """What can be told without importing torch."""
    defaults = yaml.safe_load((CONF / "config.yaml").read_text(encoding="utf-8")) | {group: {} for group in GROUPS}
    keys, flat = [key for key in defaults if key not in ("defaults", "hydra")], flatten(settings)
    for key in settings.keys() - set(keys):
        raise unknown_key(key, [*keys, *(other for other in flat if other != key)])
    for key, kind in ({key: Any if defaults[key] is None else type(defaults[key]) for key in keys} | NARROWER).items():
        if key not in settings | flat:
            raise UserError(f"A run needs the setting {key}.")
        check_value(key, (settings | flat)[key], kind)
    check_keywords("recipe", Recipe, settings["recipe"])
    if "_target_" not in settings["logger"]:
        check_value("logger", settings["logger"].get("name"), Literal["wandb", "csv"])


def check_targets(settings: Settings) -> None:
    """Import the classes that `settings` name, and check the keywords that are meant for them."""
    from lightning import Trainer

    for section in ("model", "dataset", "tasks"):
        check_keywords(section, _target(section, settings[section]), _keywords(settings[section]))
    check_keywords("trainer", Trainer, {k: v for k, v in settings["trainer"].items() if k != "max_epochs"})
    for key in settings["trainer"].keys() - TRAINER_KEYS:
        instead = INSTEAD.get(key, "a Trainer of your own, as docs/lightning.md shows")
        raise UserError(f"A run cannot obey trainer.{key}. Use {instead}.")
    if settings["trainer"].get("limit_train_batches") == 0:
        raise UserError("trainer.limit_train_batches must be above 0. To train nothing, use trainer.max_epochs=0.")
    make_callbacks(settings)


def make_callbacks(settings: Settings) -> list[Any]:
    """An entry that is null is switched off, and one that is text describes an object from Python."""
    if "_target_" in settings["callbacks"]:
        raise UserError("Each callback needs a name of your choice, with `_target_` and its keywords under that.")
    entries = {name: entry for name, entry in settings["callbacks"].items() if isinstance(entry, dict)}
    return [instantiate(f"callbacks.{name}", entry) for name, entry in entries.items()]


def instantiate(section: str, settings: Settings) -> Any:
    """Make a callback or a logger. Its keywords may hold a `_target_` of their own."""
    plain = {key: value for key, value in _keywords(settings).items() if not isinstance(value, dict | None)}
    check_keywords(section, _target(section, settings), plain)
    try:
        return hydra.utils.instantiate(settings, _convert_="all")
    except InstantiationException as error:
        raise UserError(f"Cannot make the {section}: {error.__cause__ or error}") from None


def build(settings: Settings, *args: Any, **extra: Any) -> Any:
    """Call the `_target_` of `settings` with their other keys. Hydra's `instantiate` would wrap the errors."""
    return resolve_name(settings["_target_"])(*args, **_keywords(settings), **extra)


def _keywords(settings: Settings) -> Settings:
    return {key: value for key, value in settings.items() if key != "_target_"}


def _target(section: str, settings: Settings) -> Callable[..., Any]:
    if "_target_" not in settings:
        raise UserError(f"The settings of {section} need a line such as `_target_: my_file.MyClass`.")
    try:
        # The working directory may be someone else's, so code is looked for there only if the settings ask for it.
        package = settings["_target_"].partition(".")[0]
        if package not in sys.modules and not find_spec(package):
            sys.path.append(str(Path.cwd()))
        return resolve_name(settings["_target_"])
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"Cannot import {settings['_target_']} ({error}). Its module must be installed or lie in {Path.cwd()}."
        ) from None


def check_keywords(section: str, called: Callable[..., Any], keywords: Mapping[str, Any]) -> None:
    """A constructor that takes `**keywords` is taken to pass them on to that of its base class."""
    parameters: dict[str, inspect.Parameter] = {}
    for owner in [c for c in called.__mro__[:-1] if "__init__" in vars(c)] if isinstance(called, type) else [called]:
        own = {} if owner.__module__.startswith("torch.") else inspect.signature(owner).parameters
        parameters = {**own, **parameters}
        if own and all(p.kind is not p.VAR_KEYWORD for p in own.values()):
            break
    else:
        return  # the keywords are passed on to somewhere that cannot be seen from here
    named = {name: p.annotation for name, p in parameters.items() if p.kind is not p.VAR_KEYWORD and name != "schema"}
    for key, value in keywords.items():
        if key not in named:
            raise unknown(f"{section} setting", key, named)
        if named[key] is not inspect.Parameter.empty and not isinstance(named[key], str):
            check_value(f"{section}.{key}", value, named[key])


def check_value(key: str, value: object, annotation: Any) -> None:
    """Settings are read as JSON, in which a list may stand for a tuple and text for a path, but true is no number."""
    adapter = TypeAdapter(list[annotation], config={"arbitrary_types_allowed": True, "strict": True})
    try:
        adapter.validate_json(json.dumps([value], default=str))
    except ValidationError as error:
        faults = [fault for fault in error.errors() if fault["type"] != "needs_python_object"]
        if [fault["type"] for fault in faults] == ["literal_error"]:
            raise unknown(key, str(value), re.findall("'(.*?)'", faults[0]["ctx"]["expected"])) from None
        wanted = " or ".join(dict.fromkeys(re.sub(r"^\w+ should (be )?", "", fault["msg"]) for fault in faults))
        wanted = re.sub("|".join(WORDS), lambda found: WORDS[found[0]], wanted) or "given from Python"
        each = "Each item of " if all(isinstance(value, list) and f["input"] != value for f in faults) else ""
        raise UserError(f"{each}{key} must be {wanted}, not {value!r}.") from None
