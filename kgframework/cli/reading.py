"""The flags of every command that reads facts."""

import argparse
from typing import Any

from kgframework.reading import FORMATS, OPTIONS

_LABELS = {
    "labels": "a file with a name and its display name on each row",
    "relation_labels": "the same for relations, where they are numbered as entities are",
}


def add_reading_flags(parser: argparse.ArgumentParser, labels: bool = False) -> None:
    group = parser.add_argument_group("reading files")
    for name, summary in (OPTIONS | _LABELS if labels else OPTIONS).items():
        choices = FORMATS if name == "format" else None
        group.add_argument(f"--{name.replace('_', '-')}", choices=choices, metavar=name.upper(), help=summary)


def reading_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords of `read` that were given."""
    return {name: value for name in OPTIONS | _LABELS if (value := getattr(args, name, None)) is not None}
