"""`kgf train`: a Hydra app whose jobs are runs."""

import argparse
import os
import shlex
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path

import hydra
from hydra.core.utils import env_override
from hydra.errors import HydraException
from omegaconf import DictConfig

from kgframework.cli import plain_errors, starting_up
from kgframework.errors import UserError
from kgframework.runner import sweep
from kgframework.runner.config import CONF, GROUPS, as_overrides, compose, options, own_hydra
from kgframework.runner.launch import Job, checked, launch
from kgframework.runner.logs import logging_to_terminal
from kgframework.runner.overrides import OUT_KEYS, key_of, to_override
from kgframework.runner.summary import show, show_run

EXAMPLES = """\
examples:
  kgf train model=hysae_e dataset=fb_auto
  kgf train dataset=files dataset.path=facts.tsv out=runs/mine
  kgf train model=metanir_walks dataset=wd_ext trainer=ddp trainer.devices=4
  kgf train -m model=hysae_e,ram dataset=fb_auto seed=0,1,2

out= is the run folder, or under -m the sweep's. The same settings again continue what is unfinished there.
"""


def make_parser(command: str, description: str, examples: str) -> argparse.ArgumentParser:
    """The arguments that `kgf train` and `kgf search` share."""
    groups = [f"{group}= {' '.join(options(group))}" for group in GROUPS]
    parser = argparse.ArgumentParser(
        prog=f"kgf {command}",
        description=description,
        epilog="\n".join([examples, *(textwrap.fill(line, 110, subsequent_indent="    ") for line in groups)]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="a setting, in Hydra's grammar")
    parser.add_argument("--config-dir", "-cd", action="append", default=[], metavar="DIR", help="your own configs")
    parser.add_argument("--jobs", "-j", type=int, default=1, metavar="N", help="run N jobs at once, a GPU each in turn")
    return parser


def main(argv: list[str]) -> None:
    parser = make_parser("train", "Train, validate and test a model, or a grid of them.", EXAMPLES)
    parser.add_argument("--multirun", "-m", action="store_true", help="run every combination of a,b,c lists")
    parser.add_argument("--cfg", "-c", choices=["job", "hydra", "all"], help="show the settings and stop")
    parser.add_argument("--resolve", action="store_true", help="with --cfg, fill in interpolations")
    parser.add_argument("--info", "-i", nargs="?", const="all", help="Hydra's account of how it finds the settings")
    args = parser.parse_intermixed_args(argv)
    many = args.multirun or "hydra.mode=MULTIRUN" in args.overrides
    overrides = as_overrides(args.overrides, args.config_dir, many)
    if args.cfg or args.info:
        compose(overrides)
        flags = ["--cfg", args.cfg, *["--resolve"] * args.resolve] if args.cfg else ["--info", args.info]
        _call_hydra(_run, [*overrides, *flags])
    elif many:
        _sweep(*sweep.with_folder(overrides, "sweep"), args.jobs)
    elif args.jobs != 1:
        raise UserError("--jobs spreads a sweep, so it needs -m. For one run on several devices, use trainer=ddp.")
    else:
        with starting_up():
            out = checked(overrides).settings["out"]  # it may come from hydra.run.dir, where Hydra would make a folder
        rest = [override for override in overrides if key_of(override) not in OUT_KEYS]
        _call_hydra(_run, [*rest, f"out={to_override(out)}", "hydra.run.dir=.", "hydra.sweep.dir=."])


def _call_hydra(job: Callable[[DictConfig], None], arguments: list[str]) -> None:
    argv, sys.argv = sys.argv, ["kgf", *arguments]
    try:
        with own_hydra(), env_override({"HYDRA_FULL_ERROR": "1"}):  # errors come to us as they are
            hydra.main(str(CONF), "config", version_base="1.3")(job)()
    except HydraException as error:
        raise UserError(str(error)) from None
    finally:
        sys.argv = argv


def _run(config: DictConfig) -> None:
    with plain_errors():
        job = Job.of(config)
        folder = job.own_folder()
        if job.place.rank:
            launch(job, folder)
            return
        with logging_to_terminal():
            result = launch(job, folder)
        from kgframework.runner.sample import sample_lines  # with torch, which a mistyped key is spared

        show_run(result, folder)
        show(*sample_lines(folder, job.settings["model"]["_target_"], job.settings["test"]))


def _sweep(overrides: list[str], folder: Path, workers: int) -> None:
    results = list(sweep.run_sweep(overrides, workers).values())
    if sweep.WORKER in os.environ:
        return
    if any(results):
        show(f"Compare them: {shlex.join(['kgf', 'report', str(folder), '--out', str(folder / 'report')])}")
    if left := results.count(None):
        raise UserError(f"{left} of {len(results)} jobs did not finish; see above or their run.log. {sweep.ADVICE}")
