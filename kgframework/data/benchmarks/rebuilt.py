"""Benchmarks that are made from others.

The MetaNIR paper's three are cut anew from their parents, since its own files have no pinned address. The other two
are the forms of JF17K and WikiPeople that papers on hyper-relational graphs use.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import torch

from kgframework.data.assemble import assemble
from kgframework.data.benchmarks.catalogue import REBUILT
from kgframework.data.benchmarks.download import is_fetched
from kgframework.data.cut import Cut, cut
from kgframework.data.load import benchmark, files
from kgframework.data.named import Numbering, decode, from_statement
from kgframework.data.splits import holding
from kgframework.errors import unknown
from kgframework.facts import OBJECT, SUBJECT, Dataset, Facts

# The walks are those of the paper's Table 6, but for JF17K's train graph: its 1,500 steps go into fewer and longer
# walks, which gives the paper's density. Seeds were chosen by nearness to the sizes of Table 1 and by nothing else.
CUTS = {
    "jf_ext": Cut(200, 15, 15, 100, queries=0.32, seed=69),
    "wiki_ext": Cut(100, 20, 100, 10, queries=0.61, seed=1),
    "wd_ext": Cut(100, 15, 100, 15, queries=0.63, seed=14),
}


def rebuilt(name: str, path: str | Path | None = None, format: str | None = None) -> Dataset:
    """The benchmark, or the folder at `path` in its place."""
    if name not in REBUILT:
        raise unknown("benchmark", name, REBUILT)
    dataset = _made(name) if path is None else files(path, format)
    if dataset.checksum == REBUILT[name].checksum:
        return replace(dataset, benchmark=name)
    note = f"The files differ from those of the rebuilt {name}, so results may not compare."
    return replace(dataset, notes=(note, *dataset.notes))


def _made(name: str) -> Dataset:
    parent = REBUILT[name].parent
    # The partial WikiPeople lacks only facts that are left out below, so it saves a download.
    at_hand = parent == "wikipeople" and not is_fetched(parent) and is_fetched("wikipeople_partial")
    source = benchmark("wikipeople_partial" if at_hand else parent)
    if name in CUTS:
        dataset = cut(source.vocabulary, _undated(source) if parent == "wikipeople" else source.known, CUTS[name])
        note = f"{name} is rebuilt from {parent} by the MetaNIR paper's method; it is not the authors' copy."
    elif name == "wikipeople_minus":
        dataset = _as_statements(source, re.compile(r"Q\d+"))
        note = "Published results on WikiPeople⁻ count 1,120 test facts that their models were trained on; ours do not."
    else:
        dataset = _as_statements(source, re.compile(".+"))
        note = "Published results on this form of JF17K train on the valid facts too, as refit=true does."
    return replace(dataset, notes=(note, *dataset.notes))


def _as_statements(dataset: Dataset, kept: re.Pattern[str]) -> Dataset:
    """Each tuple as a subject, an object and qualifiers.

    A qualifier whose value `kept` does not match is dropped, and so is a fact with such a subject or object.
    """

    def statements(facts: Facts) -> Iterator[tuple[str, ...]]:
        for (relation, roles, kinds), entities in decode(facts, dataset.vocabulary):
            subject, object_ = kinds.index(SUBJECT), kinds.index(OBJECT)
            if kept.fullmatch(entities[subject]) and kept.fullmatch(entities[object_]):
                main = roles[subject].removesuffix("_h") if roles[subject].endswith("_h") else relation
                slots = zip(roles, entities, kinds, strict=True)
                pairs = ((role, value) for role, value, kind in slots if kind > OBJECT and kept.fullmatch(value))
                yield entities[subject], main, entities[object_], *chain(*pairs)

    number = Numbering()
    train = sorted(statements(dataset.train.facts))  # the two copies of WikiPeople list their facts in other orders
    parts = train, statements(dataset.valid.facts), statements(dataset.test.facts)
    numbered = [number(map(from_statement, part)) for part in parts]
    return assemble(number.vocabulary, numbered[0], numbered[1], numbered[2])


def _undated(dataset: Dataset) -> Facts:
    """All facts but the binary ones whose object is a date."""
    facts = dataset.known
    is_date = torch.tensor([bool(re.match(r"[+-]\d+-", name)) for name in dataset.vocabulary.entities])
    return facts[~((facts.arity == 2) & holding(facts, is_date[facts.entity] & (facts.kind == OBJECT)))]
