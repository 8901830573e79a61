"""The files in `conf/model/`, which list the built-in models and are the only place for their defaults."""

import inspect
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import yaml

from kgframework.files import CONF


@cache
def preset(name: str) -> dict[str, Any]:
    """The settings that `model=name` stands for. Hydra would compose the same, but is slow to import."""
    own = yaml.safe_load((CONF / "model" / f"{name}.yaml").read_bytes())
    parents = [preset(parent) for parent in own.pop("defaults", []) if parent != "_self_"]
    return {key: value for part in [*parents, own] for key, value in part.items()}


@cache
def built_in_classes() -> dict[str, str]:
    """The import path of each built-in model, by the name of its class."""
    targets = (preset(path.stem)["_target_"] for path in (CONF / "model").glob("*.yaml"))
    return {target.rpartition(".")[2]: target for target in targets if target.startswith("kgframework.")}


def stored_name(target: str) -> str:
    """What model.pt calls a class: a built-in one by its name alone, so that it can move; any other by its path."""
    name = target.rpartition(".")[2]
    return name if target.startswith("kgframework.models.") and name in built_in_classes() else target


def defaults_from(name: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a constructor the settings of `model=name` as the defaults of its keywords."""
    defaults = {key: value for key, value in preset(name).items() if key != "_target_"}

    def decorate(constructor: Callable[..., None]) -> Callable[..., None]:
        own = inspect.signature(constructor).parameters

        @wraps(constructor)
        def construct(*arguments: Any, **keywords: Any) -> None:
            by_position = list(own)[: len(arguments)]
            constructor(*arguments, **{key: defaults[key] for key in defaults if key not in by_position} | keywords)

        shown = [parameter.replace(default=defaults.get(key, parameter.default)) for key, parameter in own.items()]
        vars(construct).update(preset=name, __signature__=inspect.Signature(shown))
        return construct

    return decorate


def preset_of(model: type) -> str | None:
    """The name that a built-in class takes its defaults from. None for other classes, also for subclasses."""
    return getattr(vars(model).get("__init__"), "preset", None)
