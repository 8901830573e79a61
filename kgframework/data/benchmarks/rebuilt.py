"""The MetaNIR paper's three benchmarks, cut anew from their parents, since its own files have no pinned address."""

import re
from dataclasses import replace
from pathlib import Path

import torch

from kgframework.data.benchmarks.catalogue import REBUILT
from kgframework.data.benchmarks.download import is_fetched
from kgframework.data.cut import Cut, cut
from kgframework.data.load import benchmark, files
from kgframework.data.splits import holding
from kgframework.errors import unknown
from kgframework.facts import OBJECT, Dataset, Facts

# The walks are those of the paper's Table 6, but for JF17K's train graph: its 1,500 steps go into fewer and longer
# walks, which gives the paper's density. Seeds were chosen by nearness to the sizes of Table 1 and by nothing else.
CUTS = {
    "jf_ext": Cut(200, 15, 15, 100, queries=0.32, seed=69),
    "wiki_ext": Cut(100, 20, 100, 10, queries=0.61, seed=1),
    "wd_ext": Cut(100, 15, 100, 15, queries=0.63, seed=14),
}


def rebuilt(name: str, path: str | Path | None = None, format: str | None = None) -> Dataset:
    """One of the three, or the folder at `path` in its place."""
    if name not in REBUILT:
        raise unknown("benchmark", name, REBUILT)
    parent, checksum = REBUILT[name].parent, REBUILT[name].checksum
    if path is not None:
        dataset = files(path, format)
    else:
        # The partial WikiPeople lacks only facts that are left out below, so it saves a download.
        at_hand = parent == "wikipeople" and not is_fetched(parent) and is_fetched("wikipeople_partial")
        source = benchmark("wikipeople_partial" if at_hand else parent)
        dataset = cut(source.vocabulary, _undated(source) if parent == "wikipeople" else source.known, CUTS[name])
    if dataset.checksum == checksum:
        note = f"{name} is rebuilt from {parent} by the MetaNIR paper's method; it is not the authors' copy."
    else:
        note = f"The files differ from those of the rebuilt {name}, so results may not compare."
    return replace(dataset, notes=(note, *dataset.notes), benchmark=name if dataset.checksum == checksum else None)


def _undated(dataset: Dataset) -> Facts:
    """All facts but the binary ones whose object is a date."""
    facts = dataset.known
    is_date = torch.tensor([bool(re.match(r"[+-]\d+-", name)) for name in dataset.vocabulary.entities])
    return facts[~((facts.arity == 2) & holding(facts, is_date[facts.entity] & (facts.kind == OBJECT)))]
