"""What the commands that use a trained model share."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kgframework.cli import starting_up
from kgframework.cli.reading import add_reading_flags, reading_options

if TYPE_CHECKING:
    from kgframework.inference.predictor import Predictor

SOURCE = "a run folder, its model.pt, or a file or folder of facts, which the pretrained witness reads whole"


def add_model_options(parser: argparse.ArgumentParser, support: bool = True) -> None:
    if support:
        parser.add_argument(
            "--support", metavar="FILE", help="more facts for the model to read; they may hold new names"
        )
    add_reading_flags(parser, labels=True)
    parser.add_argument("--device", default="cpu", help="such as cuda (default: cpu)")
    parser.add_argument("--trust", metavar="CLASS", help="import this model class from outside the package")
    parser.add_argument("--force", action="store_true", help="write over existing output")


def open_model(source: str, args: argparse.Namespace) -> tuple["Predictor", dict[str, Any]]:
    """The predictor, and the reading options for further files. A file of facts takes the flags for itself."""
    with starting_up():  # only now, so that --help does not wait for torch
        from kgframework.inference.load import is_run, load

    if args.trust:
        sys.path.append(str(Path.cwd()))
    options, run = reading_options(args), is_run(source)
    return load(source, trust=args.trust, device=args.device, **({} if run else options)), options if run else {}
