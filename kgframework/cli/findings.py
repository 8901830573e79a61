"""What `kgf check` and `kgf complete` share."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kgframework.cli.trained import SOURCE, add_model_options, open_model
from kgframework.files import check_free
from kgframework.terminal import printable

if TYPE_CHECKING:
    from kgframework.inference.findings import Findings
    from kgframework.inference.predictor import Predictor

SHOWN = 20  # findings on a terminal, unless --top is given


def parser_for(command: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"kgf {command}", description=description)
    parser.add_argument("source", metavar="SOURCE", help=SOURCE)
    parser.add_argument("facts", metavar="FILE", nargs="?", help=f"{command} these facts, in the light of SOURCE's")
    parser.add_argument("--out", type=Path, metavar="FILE", help="write CSV, or with .html a page to review")
    parser.add_argument("--json", action="store_true", help="print a list of all findings")
    add_model_options(parser)
    return parser


def open_source(args: argparse.Namespace) -> tuple["Predictor", dict[str, Any]]:
    check_free(args.out, args.force)
    predictor, reading = open_model(args.source, args)
    return predictor if args.support is None else predictor.with_support(args.support, **reading), reading


def show(findings: "Findings", args: argparse.Namespace) -> None:
    if args.out:
        findings.write(args.out, force=args.force)
    if args.json or args.out:
        return print(json.dumps(findings) if args.json else f"{findings.title}. Wrote {args.out}.")
    lines = [findings.title]
    for finding in findings[: args.top or SHOWN]:
        place = f"row {finding.row}" if finding.get("row") and "file" not in finding else finding.fact
        what = f"{place}: {finding.role} = {finding.value}" if "role" in finding else finding.fact
        better = finding.get("suggestion") and f", rather {finding.suggestion} ({finding.suggestion_probability:.0%})"
        lines += [f"{finding.probability:>6.1%}  {what}{better or ''}", *(f"{'':10}{why}" for why in finding.evidence)]
    if (rest := len(findings) - (args.top or SHOWN)) > 0:
        lines.append(f"and {rest:,} more, which --out FILE lists.")
    print(printable("\n".join(lines)))
