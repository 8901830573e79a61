"""`kgf search`."""

import os
import shlex

from kgframework.cli.train import make_parser
from kgframework.runner import sweep
from kgframework.runner.config import as_overrides
from kgframework.runner.overrides import key_of
from kgframework.runner.summary import show_search

EXAMPLES = """\
example:
  kgf search model=hysae_e dataset=fb_auto 'recipe.lr=tag(log,interval(1e-4,1e-2))' model.dim=200,400 --trials 30

A setting is drawn from a,b,c or choice(a,b,c), range(start,stop,step), interval(low,high), int(interval(low,high))
or tag(log,interval(low,high)). out= is the search's folder. The same command again continues the search there.
"""


def main(argv: list[str]) -> None:
    parser = make_parser("search", "Search for the settings with the best validation MRR.", EXAMPLES)
    parser.add_argument(
        "--trials", "-n", type=int, default=20, metavar="N", help="trials in all, earlier ones included"
    )
    args = parser.parse_intermixed_args(argv)
    search = sweep.run_search(as_overrides(args.overrides, args.config_dir), args.trials, args.jobs)
    if sweep.WORKER in os.environ:
        return
    from kgframework.runner.search import BEST

    trials, folder = search.ranked(), search.folder
    rest = [override for override in search.write_best() if key_of(override) != "hydra.searchpath"]
    folders = [word for path in [*args.config_dir, str(folder / "conf")] for word in ("--config-dir", path)]
    show_search(
        [(trial.number, trial.value or 0, search.drawn(trial.params)) for trial in trials],
        f"{len(trials)} of {len(search.study.trials)} trials finished. The best settings are in {folder / BEST}",
        f"Train and test with them: {shlex.join(['kgf', 'train', *folders, 'tuned=best', *rest])}",
        "Or make them the default, as conf/tuned/{recipe}/{model}_{dataset}.yaml".format(**search.settings["names"]),
    )
