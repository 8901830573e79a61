"""`kgf export`: write a trained model's vectors with their names."""

import argparse
from pathlib import Path

from kgframework.cli.trained import add_model_options, open_model


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="kgf export", description="Write the vectors of entities, relations and roles, a file for each."
    )
    parser.add_argument("run", metavar="RUN", help="a run folder or its model.pt")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: RUN/vectors, or for model.pt model_vectors")
    parser.add_argument("--npz", action="store_true", help="write NumPy archives, which are far quicker than CSV")
    add_model_options(parser)
    args = parser.parse_args(argv)
    predictor, reading = open_model(args.run, args)
    if args.support is not None:
        predictor = predictor.with_support(args.support, **reading)
    run = Path(args.run).expanduser()
    folder = args.out or (run / "vectors" if run.is_dir() else run.with_name(f"{run.stem}_vectors"))
    for path, table in predictor.export(folder, npz=args.npz, force=args.force).items():
        count, width = table.values.shape
        print(f"{path}: {count:,} vectors of width {width}, {int((~table.seen).sum()):,} of them unseen in training")
