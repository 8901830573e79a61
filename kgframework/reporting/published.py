"""The papers' figures, and the names under which papers know the benchmarks."""

import csv
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from kgframework.reporting.tables import NONE, Cell, Number
from kgframework.runs import METRICS

TITLES = {
    "fb_auto": "FB-AUTO",
    "jf17k": "JF17K",
    "jf17k_3": "JF17K-3",
    "jf17k_4": "JF17K-4",
    "jf17k_5": "JF17K-5",
    "wikipeople": "WikiPeople",
    "wikipeople_partial": "WikiPeople (partial)",
    "wikipeople_3": "WikiPeople-3",
    "wikipeople_4": "WikiPeople-4",
    "jf_ind": "JF-IND",
    "jf_ext": "JF-Ext (rebuilt)",
    "wiki_ext": "WIKI-Ext (rebuilt)",
    "wd_ext": "WD-Ext (rebuilt)",
}


@dataclass(frozen=True)
class Published:
    """A row of `published.csv`."""

    source: str
    model: str
    variant: str  # the overrides of an ablation
    dataset: str
    split: str  # the part of result.json that has the paper's protocol: test, test_sampled or test_roles_sampled
    same_files: bool  # whether the figures are known to come from the files that `dataset` pins
    metrics: dict[str, float]

    def cell(self, metric: str = "mrr") -> Cell:
        return Number(self.metrics[metric]) if metric in self.metrics else NONE


def title(dataset: str) -> str:
    return TITLES.get(dataset, dataset)


def published(dataset: str, split: str = "test", variant: str = "") -> dict[str, Published]:
    """By model, in the order of the papers' tables."""
    return {row.model: row for row in _all() if (row.dataset, row.split, row.variant) == (dataset, split, variant)}


def best_of(rows: dict[str, Published]) -> Published | None:
    return max(rows.values(), key=lambda row: row.metrics.get("mrr", 0), default=None)


@cache
def _all() -> list[Published]:
    return [
        Published(
            **{key: row[key] for key in ("source", "model", "variant", "dataset", "split")},
            same_files=row["same_files"] == "yes",
            metrics={metric: float(row[metric]) for metric in METRICS if row[metric]},
        )
        for row in csv.DictReader(Path(__file__).with_suffix(".csv").read_text().splitlines())
    ]
