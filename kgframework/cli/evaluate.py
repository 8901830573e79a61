"""`kgf evaluate`: measure a trained model, on its own test facts or on others."""

import argparse
import json
from pathlib import Path

from kgframework.cli.trained import SOURCE, add_model_options, open_model
from kgframework.files import check_free
from kgframework.runs import METRICS
from kgframework.terminal import printable


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="kgf evaluate", description="Measure a trained model as its run did.")
    parser.add_argument("run", metavar="SOURCE", help=SOURCE)
    parser.add_argument("facts", metavar="FILE", nargs="?", help="the facts to rank (default: the run's test facts)")
    parser.add_argument("--relations", action="store_true", help="also rank the relation of each fact")
    parser.add_argument("--candidates", metavar="FILE", help="rank only these names, in the slots that hold one")
    parser.add_argument("--json", action="store_true", help="print all metrics, in the form of result.json")
    parser.add_argument("--out", type=Path, metavar="FILE", help="write each query's rank, in the form of ranks.csv")
    add_model_options(parser)
    args = parser.parse_intermixed_args(argv)
    check_free(args.out, args.force)
    predictor, reading = open_model(args.run, args)
    metrics = predictor.evaluate(
        args.facts, support=args.support, relations=args.relations, candidates=args.candidates, **reading
    )
    if args.out:
        metrics.write_ranks(args.out)
    lines = [f"Ranks: {metrics.protocol}", f"{'':<20}{''.join(f'{name:>9}' for name in METRICS)}{'queries':>10}"]
    for row in metrics.rows():
        lines.append(f"{row['part']:<20}{''.join(f'{row[name]:>9.4f}' for name in METRICS)}{row['queries']:>10,}")
    print(json.dumps(metrics, indent=1) if args.json else printable("\n".join(lines + metrics.notes)))
