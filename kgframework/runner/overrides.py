"""Hydra's `key=value` overrides as text: quoting them, and expanding a grid into its jobs."""

import itertools
import os
import re
from collections.abc import Sequence

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from kgframework.errors import UserError

OUT_KEYS = ("out", "hydra.run.dir", "hydra.sweep.dir")
PATH_KEYS = (*OUT_KEYS, "dataset.path", "dataset.labels", "dataset.relation_labels")
# In these a comma separates words, not jobs.
WORD_KEYS = ("dataset.columns", "dataset.ignore", "dataset.missing", "dataset.lists")


def to_override(value: object) -> str:
    """A Python value in Hydra's grammar.

    >>> print(to_override([1, 0.5, None]), to_override("données/a,b"), to_override({"dim": 8}))
    [1,0.5,null] 'données/a,b' {dim:8}
    """
    if isinstance(value, str | os.PathLike):
        return QuotedString(str(value), Quote.single).with_quotes()
    if isinstance(value, list | tuple):
        return f"[{','.join(map(to_override, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{to_override(item)}" for key, item in value.items()) + "}"
    return "null" if value is None else str(value)


def quote_path(override: str, sweep: bool = False) -> str:
    """Quote a path as the shell hands it over. Bare, Hydra refuses accents, `=` and `(`, and reads `1e5` as a number.

    >>> print(quote_path("out=~/é (2)"), quote_path("dataset.path=a,b", sweep=True), quote_path("seed=0,1"))
    out='~/é (2)' dataset.path='a','b' seed=0,1
    """
    key, _, value = override.partition("=")
    if key in WORD_KEYS and value != "null" and not value.startswith(("'", '"', "[")):
        return f"{key}={to_override(value)}"
    if key not in PATH_KEYS or value in ("", "null") or value[0] in "'\"":
        return override
    return f"{key}={','.join(map(to_override, value.split(',') if sweep and key not in OUT_KEYS else [value]))}"


def parse(overrides: Sequence[str], loader: ConfigLoader | None = None) -> list[Override]:
    parser, parsed = OverridesParser.create(loader), []
    for override in overrides:
        try:
            parsed += parser.parse_overrides([override])
        except HydraException:
            raise UserError(
                f"Cannot read the setting {override!r}. Write key=value, with inner quotes round a value that holds "
                "accents or any of , = ( ): \"key='a, b'\"."
            ) from None
    return parsed


def expand(overrides: Sequence[Override], most: int | None = None) -> list[list[str]]:
    """The overrides of each job of a grid, or of the `most` first ones.

    >>> expand(parse(["model=a,b", "seed=range(2)"]))
    [['model=a', 'seed=0'], ['model=a', 'seed=1'], ['model=b', 'seed=0'], ['model=b', 'seed=1']]
    """
    axes = {}
    for override in overrides:
        key = override.get_key_element()
        if not override.is_sweep_override():
            axes[key] = [key if override.is_delete() else f"{key}={override.get_value_element_as_str()}"]
        elif override.is_discrete_sweep():
            axes[key] = [f"{key}={value}" for value in override.sweep_string_iterator()]
        else:
            raise UserError(f"A grid cannot list all of {override.input_line}. `kgf search` draws from intervals.")
    return [list(job) for job in itertools.islice(itertools.product(*axes.values()), most)]


def key_of(override: str) -> str:
    return re.split("[=@]", override.lstrip("+~"))[0]
