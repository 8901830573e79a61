"""An Optuna search for the settings with the best validation MRR. No trial sees the test facts.

Hydra's own Optuna sweeper holds Optuna below version 3, and can neither be continued nor outlive a failed trial.
"""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import optuna
from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep
from omegaconf import OmegaConf
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from kgframework.errors import UserError
from kgframework.files import replacing
from kgframework.runner.config import GROUPS, TUNABLE, Settings, compose, flatten
from kgframework.runner.folder import WAY_ON, Busy, locked, material
from kgframework.runner.launch import checked
from kgframework.runner.overrides import key_of, parse
from kgframework.runner.sweep import launch_job, report_failure

log = logging.getLogger(__name__)

JOURNAL, BEST = "trials.log", "conf/tuned/best.yaml"


def distribution(override: Override) -> BaseDistribution:
    """
    >>> distribution(*parse(["recipe.lr=tag(log, interval(1e-4, 1))"]))
    FloatDistribution(high=1.0, log=True, low=0.0001, step=None)
    """
    sweep = override.value()
    if isinstance(sweep, IntervalSweep):
        kind: Any = IntDistribution if isinstance(sweep.start, int) else FloatDistribution
        try:
            return kind(sweep.start, sweep.end, log="log" in sweep.tags)
        except ValueError as error:
            raise UserError(f"Cannot draw from {override.input_line}: {error}") from None
    if isinstance(sweep, RangeSweep) and isinstance(steps := sweep.range(), range) and sweep.step > 0 and steps:
        return IntDistribution(steps[0], steps[-1], step=steps.step)
    return CategoricalDistribution(list(override.sweep_string_iterator()))


class Search:
    """The trials in `folder`. Any number of processes may work on them, at once or one after another."""

    def __init__(self, overrides: Sequence[str], folder: Path) -> None:
        self.folder, parsed = folder, parse(overrides)
        self.space = {o.get_key_element(): distribution(o) for o in parsed if o.is_sweep_override()}
        self.fixed = [text for text, o in zip(overrides, parsed, strict=True) if not o.is_sweep_override()]
        if not self.space:
            raise UserError("Say what to search, as in 'recipe.lr=tag(log,interval(1e-4,1e-2))' model.dim=200,400.")
        for key in self.space:
            if not key_of(key).startswith(TUNABLE):
                raise UserError(f"A search varies the settings of one model on one dataset, and {key} is not one.")

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.settings = checked(self.overrides(optuna.create_study().ask(self.space).params)).settings
        folder.mkdir(parents=True, exist_ok=True)
        self.alone = partial(locked, folder / "trials.lock", wait=True)
        with self.alone():
            storage = JournalStorage(JournalFileBackend(str(folder / JOURNAL)))
            self.study = optuna.create_study(
                storage=storage, study_name="search", direction="maximize", load_if_exists=True
            )
            if (before := self.study.user_attrs.get("overrides")) is None:
                self.study.set_user_attr("overrides", material(overrides))
            elif before != material(overrides):
                raise UserError(f"{folder} holds another search: {' '.join(before)}. {WAY_ON}")

    def run(self, trials: int) -> None:
        """Finish the trials that were interrupted, then add more until there are `trials` in all."""
        with self.alone():
            interrupted = self.study.get_trials(states=[TrialState.RUNNING])
        for trial in interrupted:
            self._try(trial.number, trial.params)
        while True:
            with self.alone():
                if (count := len(self.study.trials)) >= trials:
                    return
                self.study.sampler = optuna.samplers.TPESampler(seed=count)  # a restart must not repeat the first draws
                asked = self.study.ask(self.space)
            self._try(asked.number, asked.params)

    def ranked(self) -> list[FrozenTrial]:
        """The trials that came to a result, best first."""
        return sorted(self.study.get_trials(states=[TrialState.COMPLETE]), key=lambda trial: -(trial.value or 0))

    def drawn(self, params: Settings) -> list[str]:
        return [f"{key}={float(f'{x:.3g}') if isinstance(x, float) else x}" for key, x in params.items()]

    def write_best(self) -> list[str]:
        """Write the best trial as a file for conf/tuned, and return the overrides that are needed beside it."""
        best = self.ranked()[0]
        settings = compose(self.overrides(best.params))
        rest = [o for o in self.fixed if not key_of(o).startswith((*TUNABLE, "tuned", "out", "test"))]
        # It takes the place of the pair's present file, so it holds all that differs from the layers under that.
        under = flatten(compose([*(o for o in rest if key_of(o) in (*GROUPS, "hydra.searchpath")), "~tuned"]))
        tuned = OmegaConf.create()
        for key, value in flatten(settings).items():
            if key.startswith(TUNABLE) and value != under.get(key, ...):
                OmegaConf.update(tuned, key, value)
        (self.folder / BEST).parent.mkdir(parents=True, exist_ok=True)
        with replacing(self.folder / BEST) as file:
            file.write(
                f"# @package _global_\n# Validation MRR {best.value:.4f}, the best of {len(self.ranked())} trials.\n"
            )
            file.write(OmegaConf.to_yaml(tuned))
        return rest

    def overrides(self, params: Settings) -> list[str]:
        return [*(o for o in self.fixed if key_of(o) not in ("test", "refit")), *self.drawn(params), "test=false"]

    def _try(self, number: int, params: Settings) -> None:
        mrr = None
        try:
            if params.keys() == self.space.keys():  # or else it was killed as it drew them
                log.info(f"Trial {number}: {' '.join(self.drawn(params))}")
                mrr = launch_job(checked(self.overrides(params)))["valid"]["mrr"]
        except Busy:
            return  # another worker has it, and will tell the study
        except Exception as error:
            report_failure(f"trial {number}", error)
        with self.alone():
            state = TrialState.FAIL if mrr is None else TrialState.COMPLETE
            self.study.tell(number, mrr, state, skip_if_finished=True)
