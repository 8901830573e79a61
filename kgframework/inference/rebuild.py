"""Making a model from stored settings, which may come from anyone: they run no code and claim no great memory."""

import importlib
import math
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from kgframework.errors import UserError
from kgframework.facts import Schema
from kgframework.models.base import Model

SPARE_ELEMENTS = 2**25  # what a constructor may make beyond a few times its weights: masks, constants, scratch
LEAST_ELEMENTS = 2**10  # what a tensor counts for at least, so that countless tiny layers are refused too

_OWN_MODULE = re.compile(r"kgframework\.models(\.[a-z]\w*)+")
_RANGES = {torch.arange, torch.randperm}
_FACTORIES = {torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn, torch.eye, *_RANGES}
_DRAWS = {Tensor.uniform_, Tensor.normal_, nn.init.uniform_, nn.init.normal_, nn.init.kaiming_uniform_}


def rebuild(
    settings: dict[str, Any], schema: Schema, weights: dict[str, Tensor], trust: str | None, size: int
) -> Model:
    """The model that `settings` describe, holding `weights`. `size` is that of their file, in bytes."""
    kind = model_class(settings["_target_"], trust)
    keywords = {key: value for key, value in settings.items() if key != "_target_"}
    try:
        with torch.random.fork_rng(devices=[]), _Frugal(elements=size + SPARE_ELEMENTS):
            model = kind(schema, **keywords)
        model.load_state_dict(weights)
    except (TypeError, RuntimeError, MemoryError) as error:
        raise UserError(
            f"The stored settings and weights do not fit {kind.__name__}. If that class has changed since training, "
            f"use it as it was, or train again. The cause: {' '.join(str(error).split())[:300]}"
        ) from None
    return model.eval()


def model_class(target: str, trust: str | None) -> Callable[..., Model]:
    """The class at the dotted path `target`. Importing runs code, so only our own and a trusted one are imported."""
    home, _, name = target.rpartition(".")
    if target == trust or _OWN_MODULE.fullmatch(home):
        try:
            importlib.import_module(home)
        except ModuleNotFoundError as error:
            way_on = "Run this in the folder that holds its module, or add that folder to PYTHONPATH"
            raise UserError(
                f"Cannot import the model's class {target!r}: {error}. "
                f"{way_on if target == trust else 'A newer kgframework may have it'}."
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


class _Frugal(TorchFunctionMode):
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
