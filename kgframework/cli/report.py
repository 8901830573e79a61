"""`kgf report`."""

import argparse
import sys
from pathlib import Path

from kgframework.errors import UserError
from kgframework.terminal import printable


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="kgf report", description="Compare runs on one HTML page, with tables and plots for a paper."
    )
    parser.add_argument("runs", nargs="*", type=Path, metavar="RUN_OR_SWEEP", help="folders with runs in or under them")
    parser.add_argument("--out", type=Path, default=Path("report"), metavar="DIR", help="default: %(default)s")
    parser.add_argument("--title", default="", metavar="TEXT", help="heads the page and the caption of each table")
    parser.add_argument("--trust", metavar="CLASS", help="import this model class of your own, to map its vectors")
    parser.add_argument("--dashboard", metavar="ENTITY/PROJECT", help="add the ready dashboard to this W&B project")
    arguments = parser.parse_intermixed_args(argv)
    if not arguments.runs and not arguments.dashboard:
        parser.error("name a run or a sweep folder")
    if arguments.runs:
        from kgframework.reporting.report import report

        if arguments.trust:
            sys.path.append(str(Path.cwd()))
        page, gaps = report(*arguments.runs, out=arguments.out, title=arguments.title, trust=arguments.trust)
        for gap in gaps:
            print(f"Note: {printable(gap)}", file=sys.stderr)
        print(f"Wrote {page}, its tables to {page.with_name('tables')} and its plots to {page.with_name('plots')}")
    if arguments.dashboard:
        print(f"The dashboard is at {save_dashboard(arguments.dashboard)}")


def save_dashboard(address: str) -> str:
    entity, _, project = address.partition("/")
    if not (entity and project):
        raise UserError(f"--dashboard takes ENTITY/PROJECT, as in {entity or 'my-team'}/kgframework.")
    import wandb

    try:
        from kgframework.reporting.dashboard import workspace
    except ModuleNotFoundError:
        raise UserError("The dashboard needs one more package: pip install wandb-workspaces") from None
    try:
        if not wandb.login(prompt=False, verify=False):
            raise UserError("Saving a dashboard needs W&B online. Run `wandb login`, and unset WANDB_MODE.")
        return workspace(entity, project).save().url
    except wandb.Error as error:
        raise UserError(f"W&B did not take the dashboard: {error}") from None
