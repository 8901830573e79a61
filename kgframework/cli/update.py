"""`kgf update`: add and retract facts, and save the result as a new run."""

import argparse
from pathlib import Path

from kgframework.cli.trained import SOURCE, add_model_options, open_model
from kgframework.errors import UserError
from kgframework.files import check_free
from kgframework.runs import CONFIG, MODEL


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="kgf update", description="Add and retract facts, with no training.")
    parser.add_argument("source", metavar="SOURCE", help=SOURCE)
    parser.add_argument("--add", metavar="FILE", help="facts to add; they may hold new names")
    parser.add_argument("--remove", metavar="FILE", help="facts to retract, before any are added")
    parser.add_argument("--out", type=Path, metavar="NEW_RUN", required=True, help="the folder for the new model.pt")
    add_model_options(parser, support=False)
    args = parser.parse_args(argv)
    path = args.out if args.out.suffix == ".pt" else args.out / MODEL
    if path.name == MODEL and path.with_name(CONFIG).exists():
        raise UserError(f"{path.parent} holds a run that was trained, whose results would no longer fit. Name another.")
    if path.exists():
        check_free(path, args.force)
    predictor, reading = open_model(args.source, args)
    updated = predictor.update(args.add, args.remove, **reading)
    path.parent.mkdir(parents=True, exist_ok=True)
    updated.save(path, force=args.force)
    print(f"Wrote {path}, with {len(updated.graph.facts):,} facts in place of {len(predictor.graph.facts):,}.")
