"""Run the jobs behind a table or figure of the papers, and report on them."""

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from kgframework.cli import main as kgf
from kgframework.cli import plain_errors
from kgframework.errors import UserError, unknown
from kgframework.runner.overrides import key_of, parse, quote_path, to_override
from kgframework.runner.sweep import run_sweep

GRIDS: dict[str, list[str]] = yaml.safe_load(Path(__file__).with_name("papers.yaml").read_text())
PAPERS = {"hysae": "the HySAE paper (Li et al., WWW 2025)", "metanir": "the MetaNIR paper (Wei et al., COLING 2025)"}
QUICK = ["dataset.size=100", "trainer.max_epochs=1", "logger=csv"]


def title(name: str, quick: bool) -> str:
    paper, kind, number = re.split("_(table|figure)", name)
    return f"{'Trial, on made-up data,' if quick else 'Reproduction'} of {kind.title()} {number} of {PAPERS[paper]}"


def quick(grid: list[str], inductive: bool) -> list[str]:
    """The first two values of each list, for an epoch on a tiny made-up dataset."""
    shortened = [
        f"{o.get_key_element()}={','.join([*o.sweep_string_iterator()][:2])}" if o.is_sweep_override() else text
        for text, o in zip(grid, parse(grid), strict=True)
    ]
    return merged(shortened, ["dataset=demo_inductive" if inductive else "dataset=demo", *QUICK])


def merged(grid: list[str], overrides: list[str]) -> list[str]:
    return [*(entry for entry in grid if key_of(entry) not in map(key_of, overrides)), *overrides]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"names: {' '.join(GRIDS)}")
    parser.add_argument("name", help="a table or figure of experiments/papers.yaml")
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="such as recipe=paper or seed=0,1,2")
    parser.add_argument("--quick", action="store_true", help="a few seconds on made-up data, to see that it works")
    parser.add_argument("--jobs", "-j", type=int, default=1, metavar="N", help="run N jobs at once, a GPU each in turn")
    parser.add_argument("--out", type=Path, help="default: runs/papers, or runs/papers-quick")
    args = parser.parse_intermixed_args(argv)
    if args.name not in GRIDS:
        raise unknown("table or figure", args.name, GRIDS)
    out = (args.out or Path("runs/papers-quick" if args.quick else "runs/papers")).expanduser()

    results: dict[Path, Any] = {}
    for line in GRIDS[args.name]:  # all share one folder, so a job that two tables need is run once
        grid = quick(line.split(), args.name.startswith("metanir")) if args.quick else line.split()
        own = [quote_path(override, sweep=True) for override in args.overrides]
        results |= run_sweep(merged(merged(grid, own), [f"out={to_override(out)}"]), args.jobs)
    if finished := [str(folder) for folder, result in results.items() if result]:
        kgf(["report", *finished, "--out", str(out / "reports" / args.name), "--title", title(args.name, args.quick)])
    if len(finished) < len(results):
        raise UserError(
            f"{len(results) - len(finished)} of {len(results)} jobs did not finish, and the report lacks them."
        )


if __name__ == "__main__":
    with plain_errors():
        main(sys.argv[1:])
