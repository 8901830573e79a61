"""`kgf data`: list, fetch, describe, audit, split or cut datasets."""

import argparse
import json
import shlex
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from kgframework.cli.reading import add_reading_flags, reading_options
from kgframework.data.assemble import TooFewFacts
from kgframework.data.audit import Counts, audit, sizes, statistics
from kgframework.data.benchmarks.catalogue import BENCHMARKS
from kgframework.data.benchmarks.demo import demo, demo_inductive
from kgframework.data.benchmarks.download import data_home, differing, fetch, is_fetched
from kgframework.data.benchmarks.rebuilt import REBUILT, rebuilt
from kgframework.data.cut import Cut, cut
from kgframework.data.folders import from_parts
from kgframework.data.load import benchmark, files, unpacked
from kgframework.data.named import decode
from kgframework.data.readers.read import read
from kgframework.data.splits import distinct
from kgframework.data.values import value_of
from kgframework.data.write import write_folder
from kgframework.errors import UserError, unknown
from kgframework.facts import Dataset, Facts
from kgframework.names import Vocabulary
from kgframework.terminal import printable

DEMOS = {"demo": demo, "demo_inductive": demo_inductive}

_CUT_HELP = {
    "walks": "random walks for each held-out graph",
    "length": "steps of each",
    "train_walks": "random walks for the train graph",
    "train_length": "steps of each",
    "deleted": "share of a held-out graph's entities and roles that train may not have",
    "queries": "share of a held-out graph's facts that are asked",
    "seed": "of every random choice",
}


def main(argv: Sequence[str]) -> None:
    args = _parser().parse_args(argv)
    args.action(args)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kgf data", description="List, fetch, describe, audit, split or cut datasets."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    parsers = {}
    for action in (_list, _fetch, _stats, _audit, _split, _cut):
        name = action.__name__.removeprefix("_")
        parsers[name] = commands.add_parser(name, help=action.__doc__, description=action.__doc__)
        parsers[name].set_defaults(action=action)
    parsers["fetch"].add_argument("names", nargs="+", metavar="NAME")
    for name in ("stats", "audit", "split", "cut"):
        parsers[name].add_argument("source", metavar="SOURCE", help="a file, a folder or the name of a dataset")
        add_reading_flags(parsers[name], labels=True)
    parsers["stats"].add_argument("--json", action="store_true", help="print the counts and the first fact as JSON")
    for name in ("split", "cut"):
        parsers[name].add_argument("--out", type=Path, required=True, help="a new folder")
    for name in ("valid", "test"):
        parsers["split"].add_argument(f"--{name}", type=float, help="share of one file to hold out (default: 0.1)")
    parsers["split"].add_argument("--seed", type=int, help="of the split (default: 0)")
    for field in fields(Cut):
        summary = f"{_CUT_HELP[field.name]} (default: %(default)s)"
        option = f"--{field.name.replace('_', '-')}"
        parsers["cut"].add_argument(option, type=type(field.default), default=field.default, help=summary)
    return parser


def _list(args: argparse.Namespace) -> None:
    """Name the datasets that are built in."""
    rows = [["dataset", "format", "files", "source"]]
    rows += [[name, "tuples", "generated", "an invented world"] for name in DEMOS]
    for name, entry in BENCHMARKS.items():
        state = "here" if is_fetched(name) else "to download" if entry.address else "not published"
        rows.append([name, entry.format, state, entry.credit])
    rows += [[name, BENCHMARKS[e.parent].format, "rebuilt", f"cut from {e.parent}"] for name, e in REBUILT.items()]
    _print_table(rows, "<")
    print(f"\nBenchmarks are kept in {data_home()} (KGF_DATA).")


def _fetch(args: argparse.Namespace) -> None:
    """Download benchmarks and check their files."""
    for name in args.names:
        if name not in BENCHMARKS | REBUILT:
            raise unknown("benchmark", name, BENCHMARKS | REBUILT)
        name = REBUILT[name].parent if name in REBUILT else name
        folder = fetch(name)
        if changed := differing(name, folder):
            raise UserError(f"In {folder}, these are not the pinned files: {', '.join(changed)}. Move them away first.")
        print(f"{name}: {folder}")


def _stats(args: argparse.Namespace) -> None:
    """Count the facts, names and arities of each split."""
    dataset = None
    if Path(args.source).exists():
        vocabulary, parts, notes = unpacked(read(args.source, **reading_options(args)))
        first, facts = next(iter(parts.values()))[:1], Facts.cat(parts.values())
        try:
            dataset = (
                from_parts(vocabulary, parts, notes, 0.1, 0.1, 0)
                if "train" in parts or {"msg", "valid"} <= {*parts}
                else None
            )
        except TooFewFacts as error:
            notes.append(str(error))
    else:
        dataset = _load(args)
        vocabulary, first, facts = dataset.vocabulary, dataset.train.facts[:1], dataset.known
    counts = statistics(dataset) if dataset else {"all": sizes(distinct(facts), facts.arity.unique().tolist())}
    notes = list(dataset.notes) if dataset else notes
    if not args.json:
        return _describe(counts, notes, dataset)
    totals = {key: counts["all"][key] for key in ("facts", "entities", "relations", "roles")}
    described = {
        "format": vocabulary.reading.format or "tuples",
        **totals,
        "notes": notes,
        "first": _first(first, vocabulary),
    }
    print(json.dumps(described | {"checksum": dataset and dataset.checksum}))


def _first(facts: Facts, vocabulary: Vocabulary) -> dict[str, Any]:
    (relation, roles, kinds), names = next(decode(facts, vocabulary))
    if vocabulary.values is not None and not vocabulary.reading.verbatim:  # 7, also where an id has taken that name
        values = (
            value_of(name) if n == n else None for name, n in zip(names, vocabulary.values[facts.entity], strict=True)
        )
        names = [value.name if value else name for value, name in zip(values, names, strict=True)]
    order = sorted(range(len(roles)), key=kinds.__getitem__)
    return {"relation": relation, "slots": [[roles[slot], names[slot]] for slot in order]}


def _audit(args: argparse.Namespace) -> None:
    """Count repeats, leaks and unseen names among the held-out facts."""
    dataset = _load(args)
    _describe(audit(dataset), dataset.notes, dataset)


def _split(args: argparse.Namespace) -> None:
    """Write the splits that training would use."""
    settings = {key: value for key in ("valid", "test", "seed") if (value := getattr(args, key)) is not None}
    if settings and not Path(args.source).exists():
        raise UserError(f"--valid, --test and --seed apply to a file of your own, and there is no file {args.source}.")
    _write(files(args.source, **reading_options(args), **settings) if settings else _load(args), args.out)


def _cut(args: argparse.Namespace) -> None:
    """Cut an inductive benchmark from all the facts of a graph."""
    settings = Cut(**{field.name: getattr(args, field.name) for field in fields(Cut)})
    source = _load(args)
    _write(cut(source.vocabulary, source.known, settings), args.out)


def _load(args: argparse.Namespace) -> Dataset:
    source: str = args.source
    if Path(source).exists() or not source.isidentifier():
        return files(source, **reading_options(args))
    if others := reading_options(args).keys() - {"format"}:
        raise UserError(f"--{min(others)} applies to a file of your own, and there is no file {source}.")
    if source in DEMOS:
        return DEMOS[source]()
    if source in REBUILT:
        return rebuilt(source)
    if source in BENCHMARKS:
        return benchmark(source, format=args.format)
    raise unknown("file, folder or dataset", source, [*DEMOS, *BENCHMARKS, *REBUILT])


def _write(dataset: Dataset, folder: Path) -> None:
    format = write_folder(dataset, folder)
    _describe(statistics(dataset), dataset.notes, dataset)
    settings = f"dataset.path={shlex.quote(str(folder))} dataset.format={format}"
    print(f"\nTrain on it with: kgf train dataset=files {settings}" + " dataset.missing=" * (format == "json"))


def _describe(counts: Counts, notes: Sequence[str], dataset: Dataset | None) -> None:
    measures = next(iter(counts.values()))
    _print_table([["", *counts], *([name, *(f"{part[name]:,}" for part in counts.values())] for name in measures)], ">")
    print("", *[f"Checksum: {dataset.checksum}"] if dataset else [], *map(printable, notes), sep="\n")


def _print_table(rows: list[list[str]], align: str) -> None:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        line = "  ".join([name.ljust(first), *(f"{c:{align}{width}}" for c, width in zip(cells, widths, strict=True))])
        print(line.rstrip())
