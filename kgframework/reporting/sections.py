"""Sorting runs into what may be compared: a section per data and protocol, and in it a row per setting."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

from kgframework.reporting.published import Published, published, title
from kgframework.reporting.tables import NONE, Cell, Number, mean
from kgframework.runs import FinishedRun, flatten

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

FEW_FACTS = 10  # an arity with fewer facts than this, or with under 1% of the queries, is rare
_OFF = re.compile(r"false|null|\[\]|(?<![\w.])0(?![\w.])")  # values that switch a part of a model off
PAPERS_PROTOCOL = "filtered, all entities"
IGNORED = ("seed", "out", "logger", "names", "rank_relations", "refit")  # these make no row of their own


@dataclass(frozen=True, eq=False)
class Row:
    """Runs that differ in nothing but the seed."""

    family: str  # the model, with its recipe where a report has several
    difference: dict[str, str]  # the settings that vary within the family
    usual: dict[str, str]  # the values of these that most of the family has, which a label leaves unsaid
    runs: list[FinishedRun]

    @property
    def label(self) -> str:
        return labelled(self.family, {k: value for k, value in self.difference.items() if self.usual.get(k) != value})

    def has(self, key: str) -> bool:
        return all(key in run.metrics for run in self.runs)

    def mean(self, key: str) -> Number:
        return mean(run.metrics[key] for run in self.runs)

    def cell(self, key: str, missing: str = NONE) -> Cell:
        return self.mean(key) if self.has(key) else missing

    def pooled(self, split: str, by: str, groups: list[str]) -> Cell:
        """The MRR over the queries of some `groups` of a breakdown such as `by_arity`."""
        if not all(by in run.result[split] for run in self.runs):
            return NONE
        seeds = [[run.result[split][by][group] for group in groups] for run in self.runs]
        return mean(fmean([part["mrr"] for part in parts], [part["queries"] for part in parts]) for parts in seeds)


@dataclass(frozen=True, eq=False)
class Section:
    """Rows that were measured on the same facts by the same protocol."""

    title: str
    given: list[Row]  # in the order in which their runs were named
    repeats: list[FinishedRun]  # left out, since a row has their settings and seed already

    @cached_property
    def rows(self) -> list[Row]:
        """Best first."""
        return sorted(self.given, key=lambda row: -row.mean(f"{self.split}/mrr").value)

    @property
    def runs(self) -> list[FinishedRun]:
        return [run for row in self.rows for run in row.runs]

    @property
    def result(self) -> dict[str, Any]:
        """The first run's, for what all runs share."""
        return self.runs[0].result

    @property
    def split(self) -> str:
        """The last split that every row has metrics for."""
        return "test" if all(row.has("test/mrr") for row in self.given) else "valid"

    def published(self, split: str = "test", variant: str = "") -> dict[str, Published]:
        """By model, the published results that have this section's files and protocol."""
        name = next((run.benchmark for run in self.runs if run.benchmark), "")
        if not self.result["protocol"].startswith(PAPERS_PROTOCOL):
            return {}
        rows = published(name, split, variant, self.runs[0].refit)
        return {model: row for model, row in rows.items() if row.same_files}

    def breakdown(self, by: str) -> dict[str, dict[str, int]]:
        """The columns of a breakdown such as `by_arity`, each with the groups that it pools and their queries."""
        parts: dict[str, Any] = next(
            (run.result[self.split][by] for run in self.runs if by in run.result[self.split]), {}
        )
        queries = {group: part["queries"] for group, part in parts.items()}
        least = sum(queries.values()) / 100
        rare = {n: size for n, size in queries.items() if by == "by_arity" and size < max(least, FEW_FACTS * int(n))}
        if not 1 < len(rare) < len(queries):
            return {group: {group: size} for group, size in queries.items()}
        common = {arity: {arity: size} for arity, size in queries.items() if arity not in rare}
        lowest = min(map(int, rare))
        return common | {f"{lowest}+" if lowest > max(map(int, common)) else "other": rare}

    def ablations(self) -> list[list[Row]]:
        """For each model that has any, its full form and then the rows that depart from it, in the order given.

        The full form has the settings that most of the model's rows have, or else is alone in switching least off.
        """
        found = []
        for rows in grouped(self.given, lambda row: row.family).values():
            by_off = grouped(rows, lambda row: len(_OFF.findall(" ".join(row.difference.values()))))
            full = [row for row in rows if row.label == row.family] or by_off[min(by_off)]
            if len(full) == 1 < len(rows):
                found.append(full + [row for row in rows if row not in full])
        return found


def sections(runs: list[FinishedRun]) -> list[Section]:
    groups = grouped(runs, lambda run: (run.result["checksum"], run.result["protocol"], run.refit)).values()
    names = [_title(group) + ", refit" * group[0].refit for group in groups]
    several_recipes = len({run.result["recipe"] for run in runs}) > 1
    made, met = [], Counter[str]()
    for name, group in zip(names, groups, strict=True):
        met[name] += 1
        name += f", version {met[name]}" if names.count(name) > 1 else ""
        rows = _rows(group, several_recipes)
        kept = {run for row in rows for run in row.runs}
        made.append(Section(name, rows, [run for run in group if run not in kept]))
    return sorted(made, key=lambda section: section.title)


def choices(settings: dict[str, Any]) -> dict[str, str]:
    """The settings that tell one row of a table from another, as a command line gives them.

    >>> choices({"seed": 1, "model": {"weights": [0.0, 0.5], "cube": False}})
    {'model.weights': '[0,0.5]', 'model.cube': 'false'}
    """
    ignored = IGNORED if settings.get("start_from") else (*IGNORED, "start_from")
    return {key: _text(value) for key, value in flatten(settings).items() if key.partition(".")[0] not in ignored}


def _text(value: object) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_text, value))}]"
    if isinstance(value, float):
        return f"{value:.7g}"
    return value if isinstance(value, str) else json.dumps(value)


def labelled(family: str, settings: dict[str, str]) -> str:
    return " ".join([family, *(f"{key}={value}" for key, value in settings.items())])


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _title(runs: list[FinishedRun]) -> str:
    if benchmark := next((run.benchmark for run in runs if run.benchmark), None):
        return title(benchmark)
    name, dataset = runs[0].result["dataset"], runs[0].settings["dataset"]
    if "name" in dataset:  # the settings name a benchmark
        return f"{name} (other files)"
    return Path(str(dataset["path"])).name if name == "files" and dataset.get("path") else name


def _rows(runs: list[FinishedRun], several_recipes: bool) -> list[Row]:
    # The checksum says all that the dataset's settings could, and more.
    chosen = {run: choices({key: part for key, part in run.settings.items() if key != "dataset"}) for run in runs}
    for run in runs:
        chosen[run]["code"] = run.result.get("code", {}).get("model", "unknown")
    rows = []
    for (model, recipe), family in grouped(runs, lambda run: (run.result["model"], run.result["recipe"])).items():
        keys = dict.fromkeys(key for run in family for key in chosen[run])
        varying = [key for key in keys if len({chosen[run].get(key) for run in family}) > 1]
        alike = defaultdict[tuple[str, ...], dict[int, FinishedRun]](dict)
        for run in family:
            alike[tuple(chosen[run].get(key, "unset") for key in varying)].setdefault(run.result["seed"], run)
        name = f"{model} recipe={recipe}" if several_recipes else model
        tally = Counter(pair for values in alike for pair in zip(varying, values, strict=True))
        usual = dict(pair for pair, times in tally.items() if 2 * times > len(alike))
        for values, seeds in alike.items():
            difference = dict(zip(varying, values, strict=True))
            rows.append(Row(name, difference, usual, [seeds[seed] for seed in sorted(seeds)]))
    return rows
