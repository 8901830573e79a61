"""Which code makes a run, so that a result of other code is never taken for this code's."""

import ast
import hashlib
import inspect
import pkgutil
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

import kgframework

LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


@cache  # a file that is edited in the middle of a sweep is not imported again
def describe_code(target: str) -> dict[str, str]:
    """Our version with a hash of our source, and a hash of the source of the model `target` without its comments."""
    return {"kgframework": _own_version(), "model": _digest(_model_sources(pkgutil.resolve_name(target)))}


def model_changed(before: dict[str, str], target: str) -> bool:
    """A new version of kgframework may rewrite its own models, and still goes on with their runs."""
    upgraded = before["kgframework"].partition("+")[0] != kgframework.__version__
    return before["model"] != describe_code(target)["model"] and not (upgraded and target.startswith("kgframework."))


@cache
def _own_version() -> str:
    files = sorted(Path(kgframework.__file__).parent.rglob("*.py"))
    return f"{kgframework.__version__}+{_digest(file.read_text(encoding='utf-8') for file in files)}"


def _digest(sources: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(sources).encode()).hexdigest()[:10]


def _model_sources(model: Any) -> Iterator[str]:
    """The modules that define the model and those that they import, as far as they are not a library's."""
    package = model.__module__.partition(".")[0]

    def is_own(name: str) -> bool:
        file = getattr(sys.modules.get(name), "__file__", None) or ""
        if not file.endswith(".py") or name == "__main__":
            return False
        if "kgframework" in (package, name.partition(".")[0]):
            return package == "kgframework" and name.startswith("kgframework.models.")
        return name.partition(".")[0] == package or not (file.startswith(LIBRARIES) or "-packages" in file)

    names, seen = [owner.__module__ for owner in getattr(model, "__mro__", [model])], set()
    for name in names:  # the list grows
        if name not in seen and is_own(name):
            seen.add(name)
            tree = ast.parse(Path(str(sys.modules[name].__file__)).read_bytes())
            yield ast.unparse(tree)
            names += _imports(tree, sys.modules[name].__package__)
    if package == "__main__":
        yield from _definitions(model)


def _imports(tree: ast.Module, package: str | None) -> Iterator[str]:
    for node in tree.body:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))


def _definitions(model: Any) -> Iterator[str]:
    """Of a script or a notebook, only the model's methods count, and the classes and functions that they name."""
    reached = [model]
    for thing in reached:  # the list grows
        named = [*thing.__bases__, *vars(thing).values()] if inspect.isclass(thing) else []
        if inspect.isfunction(function := inspect.unwrap(thing)):
            with suppress(OSError):  # typed at a prompt
                yield inspect.getsource(function)
            named = [function.__globals__.get(name) for name in function.__code__.co_names]
        for other in named:
            if (inspect.isclass(other) or inspect.isfunction(other)) and other.__module__ == "__main__":
                reached += [other] * (other not in reached)
