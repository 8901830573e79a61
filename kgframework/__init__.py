"""Link prediction on n-ary knowledge graphs: `load(FILE or RUN).predict(...)` asks, and `train(...)` makes a run."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kgframework.data.readers.read import read
    from kgframework.errors import UserError
    from kgframework.graph import KnowledgeGraph
    from kgframework.inference.load import load
    from kgframework.inference.predictor import Predictor
    from kgframework.reporting.report import report
    from kgframework.runner.api import search, sweep, train

__version__ = "0.1.0"
__all__ = ["KnowledgeGraph", "Predictor", "UserError", "load", "read", "report", "search", "sweep", "train"]

# torch reads this at its first allocation. Without huge pages, page faults take a fifth of a training step on a CPU.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

_HOMES = {
    "KnowledgeGraph": "graph",
    "Predictor": "inference.predictor",
    "UserError": "errors",
    "load": "inference.load",
    "read": "data.readers.read",
    "report": "reporting.report",
    "search": "runner.api",
    "sweep": "runner.api",
    "train": "runner.api",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> Any:
    """Import each public name at its first use, so that `kgf --help` does not wait for torch."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
