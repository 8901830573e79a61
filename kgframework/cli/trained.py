"""What the commands that use a trained model share."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from kgframework.cli.reading import add_reading_flags

if TYPE_CHECKING:
    from kgframework.inference.predictor import Predictor


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--support", metavar="FILE", help="more facts for the model to read; they may hold new names")
    add_reading_flags(parser)
    parser.add_argument("--device", default="cpu", help="such as cuda (default: cpu)")
    parser.add_argument("--trust", metavar="CLASS", help="import this model class from outside the package")
    parser.add_argument("--force", action="store_true", help="write over existing output")


def open_model(run: str, args: argparse.Namespace) -> "Predictor":
    from kgframework.inference.predictor import load  # only now, so that --help does not wait for torch

    if args.trust:
        sys.path.append(str(Path.cwd()))
    return load(run, trust=args.trust, device=args.device)
