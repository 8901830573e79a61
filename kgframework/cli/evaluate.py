"""`kgf evaluate`: measure a trained model, on its own test facts or on others."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kgframework.cli.trained import add_model_options, check_free, open_model
from kgframework.runs import METRICS, measured
from kgframework.terminal import printable


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="kgf evaluate", description="Measure a trained model as its run did.")
    parser.add_argument("run", metavar="RUN", help="a run folder or its model.pt")
    parser.add_argument("facts", metavar="FILE", nargs="?", help="the facts to rank (default: the run's test facts)")
    parser.add_argument("--relations", action="store_true", help="also rank the relation of each fact")
    parser.add_argument("--json", action="store_true", help="print all figures, in the form of result.json")
    parser.add_argument("--out", type=Path, metavar="FILE", help="write each query's rank, in the form of ranks.csv")
    add_model_options(parser)
    args = parser.parse_intermixed_args(argv)
    check_free(args.out, args.force)
    predictor = open_model(args.run, args)
    from kgframework.evaluation.protocol import evaluate, protocol
    from kgframework.index import KnownAnswers
    from kgframework.inference.held_out import held_out

    model, dataset = predictor.model, predictor.dataset
    if args.facts is not None or args.support is not None:
        dataset = held_out(model, dataset, args.facts, args.support, args.format)
    known = KnownAnswers.of(dataset.known.to(args.device))
    evaluation = evaluate(model, dataset, dataset.test.to(args.device), known, "test", args.relations)
    if args.out:
        evaluation.write_ranks(args.out)
    result = {"protocol": protocol(dataset), "notes": list(dataset.notes), **evaluation.metrics}
    print(json.dumps(result, indent=1) if args.json else printable("\n".join(_lines(result))))


def _lines(result: dict[str, Any]) -> Iterator[str]:
    rows = measured(result)
    for breakdown, prefix in (("by_arity", "arity "), ("by_novelty", "")):
        rows |= {f"test, {prefix}{value}": part for value, part in result["test"].get(breakdown, {}).items()}
    yield f"Ranks: {result['protocol']}"
    yield f"{'':<20}{''.join(f'{name:>9}' for name in METRICS)}{'queries':>10}"
    for label, part in rows.items():
        yield f"{label:<20}{''.join(f'{part[name]:>9.4f}' for name in METRICS)}{part['queries']:>10,}"
    yield from result["notes"]
