"""Published results, and the names that papers give to models and benchmarks."""

import csv
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from kgframework.reporting.tables import NONE, Cell, Number
from kgframework.runs import METRICS

_TITLES = """
    FB-AUTO JF17K JF17K-3 JF17K-4 JF17K-5 M-FB15K WikiPeople WikiPeople-3 WikiPeople-4 WD50K WN18RR FB15k-237 CoDEx-S
    ICEWS14 HN-YG UMLS JF-IND WP-IND NL-100 WK-100 FB-100 FB-Ext NELL-Ext
    HySAE-I HySAE-E HySAE-2D MetaNIR EnhancE GETD GRAN HAHE HINGE HSimplE HyConvE HypE HyperMLN InGram m-TransH MaKEr
    n-CP n-TuckER NaLP NeuInfer PosKHG RAE RAM RD-MPNN ReAlE S2S ShrinkE StarE
    HMTE KREPE MAYPL KnowFormer NBFNet ComplEx-RP TNTComplEx HYPER ULTRA MOTIF TRIX SEMMA
"""
TITLES = {name.lower().replace("-", "_"): name for name in _TITLES.split()} | {
    "tnalp_plus": "tNaLP+",
    "wikipeople_partial": "WikiPeople (partial)",
    "wikipeople_minus": "WikiPeople⁻",
    "jf17k_qualifiers": "JF17K (qualifiers)",
    "wd50k_33": "WD50K (33)",
    "wd50k_66": "WD50K (66)",
    "wd50k_100": "WD50K (100)",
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
    split: str  # the part of a result that has the paper's protocol, such as test_sampled or test/subject_object
    trained_on: str  # train, train and valid, other graphs, or unknown
    same_files: bool  # whether the metrics are known to come from the facts that `dataset` pins
    second_hand: bool  # whether they were read in someone else's table, or are someone else's run
    metrics: dict[str, float]

    @property
    def refit(self) -> bool:
        """Whether the model was, or may have been, trained on the valid facts too."""
        return self.trained_on in ("train and valid", "unknown")

    def cell(self, metric: str = "mrr") -> Cell:
        return Number(self.metrics[metric]) if metric in self.metrics else NONE


def title(name: str) -> str:
    """A model's or a benchmark's name as papers spell it."""
    return TITLES.get(name, name)


def published(dataset: str, split: str = "test", variant: str = "", refit: bool = False) -> dict[str, Published]:
    """By model."""
    wanted = dataset, split, variant, refit
    return {row.model: row for row in all_published() if (row.dataset, row.split, row.variant, row.refit) == wanted}


def best_of(rows: dict[str, Published]) -> Published | None:
    return max(rows.values(), key=lambda row: row.metrics.get("mrr", 0), default=None)


@cache
def all_published() -> list[Published]:
    return [
        Published(
            **{key: row[key] for key in ("source", "model", "variant", "dataset", "split", "trained_on")},
            same_files=row["same_files"] == "yes",
            second_hand=row["second_hand"] == "yes",
            metrics={metric: float(row[metric]) for metric in METRICS if row[metric]},
        )
        for row in csv.DictReader(Path(__file__).with_suffix(".csv").read_text(encoding="utf-8").splitlines())
    ]
