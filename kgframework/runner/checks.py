"""Settings as the keywords of a call: a misspelt key or a wrong type is refused by the signature that it misses."""

import inspect
import types
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Union, get_args, get_origin

import yaml

from kgframework.errors import UserError, unknown
from kgframework.recipe import Recipe
from kgframework.runner.config import CONF, GROUPS, Settings, flatten, unknown_key

WORDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "a name",
    Path: "a path",
    types.NoneType: "null",
    list: "a list such as [1,2]",
}


def check_settings(settings: Settings) -> None:
    """What can be told without importing torch."""
    defaults = yaml.safe_load((CONF / "config.yaml").read_text(encoding="utf-8"))
    keys = [*GROUPS, *(key for key in defaults if key not in ("defaults", "hydra"))]
    for key in settings.keys() - set(keys):
        raise unknown_key(key, [*keys, *(other for other in flatten(settings) if other != key)])
    for key in set(keys) - settings.keys():
        raise UserError(f"A run needs the setting {key}.")
    for key in keys:
        if defaults.get(key) is not None or key in GROUPS:
            _check_value(key, settings[key], type(defaults.get(key, {})))
    if not 0 <= settings["seed"] < 2**63:
        raise UserError(f"seed must be a whole number from 0, not {settings['seed']}.")
    check_keywords("recipe", Recipe, settings["recipe"])
    Recipe(**settings["recipe"])
    _check_trainer(settings["trainer"])


def _check_trainer(trainer: Settings) -> None:
    for key, choices in {"accelerator": ("auto", "cpu", "gpu", "cuda"), "strategy": ("auto", "ddp")}.items():
        if trainer[key] not in choices:
            raise unknown(f"trainer.{key}", str(trainer[key]), choices)
    for key in ("max_epochs", "num_nodes"):
        if not _conforms(trainer[key], int) or trainer[key] < 1:
            raise UserError(f"trainer.{key} must be a whole number above 0, not {trainer[key]!r}.")
    devices = trainer["devices"]
    if devices not in ("auto", -1) and not (_conforms(devices, int | list[int]) and devices):
        raise UserError(f"trainer.devices must be a count, auto, or a list of GPUs such as [0,2], not {devices!r}.")


def check_targets(settings: Settings) -> None:
    """Import the classes that `settings` name, and check the keywords that are meant for them."""
    from lightning import Trainer

    for section in ("model", "dataset", "tasks"):
        check_keywords(section, _target(section, settings[section]), _keywords(settings[section]))
    check_keywords("trainer", Trainer, settings["trainer"])


def build(settings: Settings, *args: Any, **extra: Any) -> Any:
    """Call the `_target_` of `settings` with their other keys. Hydra's `instantiate` would wrap the errors."""
    return resolve_name(settings["_target_"])(*args, **_keywords(settings), **extra)


def _keywords(settings: Settings) -> Settings:
    return {key: value for key, value in settings.items() if key != "_target_"}


def _target(section: str, settings: Settings) -> Callable[..., Any]:
    if "_target_" not in settings:
        raise UserError(f"The {section}'s YAML file needs a line such as `_target_: my_file.MyClass`.")
    try:
        return resolve_name(settings["_target_"])
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"Cannot import {settings['_target_']} ({error}). Its module must be installed or lie in {Path.cwd()}."
        ) from None


def check_keywords(section: str, called: Callable[..., Any], keywords: Mapping[str, Any]) -> None:
    parameters: dict[str, inspect.Parameter] = {}
    for function in [vars(c).get("__init__") for c in called.__mro__[:-1]] if isinstance(called, type) else [called]:
        if function is None or function.__module__.startswith("torch."):
            continue
        own = inspect.signature(function).parameters
        parameters = {**own, **parameters}
        if all(p.kind is not p.VAR_KEYWORD for p in own.values()):
            break
    else:
        if any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
            return  # the keywords are passed on to somewhere that cannot be seen from here
    names = [name for name, p in parameters.items() if p.kind is not p.VAR_KEYWORD and name not in ("self", "schema")]
    for key, value in keywords.items():
        if key not in names:
            raise unknown(f"{section} setting", key, names)
        _check_value(f"{section}.{key}", value, parameters[key].annotation)


def _check_value(key: str, value: object, annotation: Any) -> None:
    if not _conforms(value, annotation):
        kinds = [_kind(option) for option in _options(annotation)]
        wanted = " or ".join(WORDS.get(kind, "a section of settings") for kind in kinds)
        raise UserError(f"{key} must be {wanted}, not {value!r}.")


def _options(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, types.UnionType) else (annotation,)


def _kind(annotation: Any) -> Any:
    origin = get_origin(annotation) or annotation
    return list if origin in (Sequence, tuple) else origin


def _conforms(value: object, annotation: Any) -> bool:
    """Whether a YAML value suits an annotation. Any that YAML cannot express lets everything pass.

    >>> _conforms(1, float), _conforms(True, int), _conforms("abc", float | None), _conforms([1, "a"], Sequence[int])
    (True, False, False, False)
    """
    for option in _options(annotation):
        kind, items = _kind(option), get_args(option)
        if kind is list:
            item = items[0] if len(items) == 1 or ... in items else Any
            if isinstance(value, list) and all(_conforms(element, item) for element in value):
                return True
        elif kind not in (*WORDS, dict) or type(value) in {float: (int, float), Path: (str, int)}.get(kind, (kind,)):
            return True
    return False
