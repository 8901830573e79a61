"""Link prediction on n-ary knowledge graphs: `train(...)` makes a model, and `load(RUN).predict(...)` asks it."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kgframework.inference.predictor import load
    from kgframework.runner.api import train

__version__ = "0.1.0"
__all__ = ["load", "train"]

# torch reads this at its first allocation. Huge pages spare a CPU step the fifth that it spends on page faults.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

_HOMES = {"load": "inference.predictor", "train": "runner.api"}


def __getattr__(name: str) -> Any:
    """Import `load` and `train` at their first use, so that `kgf --help` does not wait for torch."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
