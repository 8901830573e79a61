"""Builds a model from stored settings. They may come from anyone, so they can neither run code nor exhaust memory."""

import importlib
import inspect
import json
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from kgframework.errors import UserError
from kgframework.facts import Schema
from kgframework.models.base import Model
from kgframework.models.presets import built_in_classes, preset, preset_of, stored_name

SPARE_ELEMENTS = 2**25  # what a constructor may make beyond a few times its weights: masks, constants, scratch
LEAST_ELEMENTS = 2**10  # what a tensor counts for at least, so that countless tiny layers are refused too

_RANGES = {torch.arange, torch.randperm}
_FACTORIES = {torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn, torch.eye, *_RANGES}
_DRAWS = {Tensor.uniform_, Tensor.normal_, nn.init.uniform_, nn.init.normal_, nn.init.kaiming_uniform_}


def describe(model: Model, settings: dict[str, Any] | None) -> dict[str, Any]:
    """What `rebuild` takes: the `settings` that `model` was built from, or else its class and its arguments."""
    if settings is None:
        kind, (arguments, keywords) = type(model), model.arguments
        by_position = zip(list(inspect.signature(kind).parameters)[1:], arguments, strict=False)
        settings = (preset(name) if (name := preset_of(kind)) else {}) | dict(by_position) | keywords
        settings["_target_"] = f"{kind.__module__}.{kind.__name__}"
        try:
            json.dumps(settings)
        except TypeError as error:
            raise UserError(f"To be saved, {kind.__name__} may take only plain keywords: {error}.") from None
    return settings | {"_target_": stored_name(settings["_target_"])}


def rebuild(
    settings: dict[str, Any], schema: Schema, weights: dict[str, Tensor], trust: str | None, size: int
) -> Model:
    """The model that `settings` describe, holding `weights`. `size` is that of their file, in bytes."""
    kind = model_class(settings["_target_"], trust)
    keywords = {key: value for key, value in settings.items() if key != "_target_"}
    try:
        with torch.random.fork_rng(devices=[]), _AllocationLimit(elements=size + SPARE_ELEMENTS):
            model = kind(schema, **keywords)
        model.load_state_dict(weights)
    except (TypeError, RuntimeError, MemoryError) as error:
        raise UserError(
            f"The stored settings and weights do not fit {kind.__name__}. If that class has changed since training, "
            f"use it as it was, or train again. The cause: {' '.join(str(error).split())[:300]}"
        ) from None
    return model.eval()


def model_class(target: str, trust: str | None) -> Callable[..., Model]:
    """The class that is stored as `target`. Importing runs code, so only built-in and trusted ones are imported."""
    home, _, name = built_in_classes().get(target, target).rpartition(".")
    if not home:
        raise UserError(f"This kgframework has no model {target!r}. A newer kgframework may have it.")
    if target == trust or target in built_in_classes():
        try:
            importlib.import_module(home)
        except ModuleNotFoundError as error:
            raise UserError(
                f"Cannot import the model's class {target!r}: {error}. "
                "Run this in the folder that holds its module, or add that folder to PYTHONPATH."
            ) from None
    elif home not in sys.modules:
        raise UserError(
            f"The model's class, {target!r}, is not part of kgframework, and importing it would run its code. "
            "If you trust that code, name the class: --trust CLASS, or in Python load(RUN, trust=CLASS)."
        )
    found = vars(sys.modules[home]).get(name)  # getattr could set off a module's lazy imports
    if not (isinstance(found, type) and issubclass(found, Model)):
        raise UserError(f"The stored class {target!r} is not a model: it must be a subclass of kgframework's Model.")
    return found


class _AllocationLimit(TorchFunctionMode):
    """Refuses to make more than `elements` in all, and skips drawing parameters that are about to be overwritten."""

    def __init__(self, elements: float) -> None:
        super().__init__()
        self.left = elements

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _DRAWS and isinstance(drawn := args[0] if args else kwargs["tensor"], nn.Parameter):
            return drawn
        if func in _FACTORIES:
            self.left -= max(_elements(func, args or kwargs.get("size", ())), LEAST_ELEMENTS)
            if self.left < 0:
                raise UserError("The stored settings describe a far larger model than the stored weights.")
        return func(*args, **kwargs)


def _elements(factory: Callable[..., Any], args: Sequence[Any]) -> float:
    if factory in _RANGES:
        return max(map(abs, args), default=0)
    if factory is torch.eye:
        return args[0] * args[-1]
    return math.prod(args[0] if args and isinstance(args[0], Sequence) else args)
