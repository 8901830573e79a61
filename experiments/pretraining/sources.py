"""The graphs that the reranker is pretrained on. Of a benchmark, only train facts are used."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import generated
import torch
from numpy.random import Generator
from pieces import piece, with_echoes

from kgframework.data.load import benchmark
from kgframework.facts import Facts, Graph
from kgframework.tensors import scramble


class Source(NamedTuple):
    examples: int
    per_graph: int = 1000  # examples from one piece of it, or from one generated graph
    relatives: tuple[str, ...] = ()  # benchmarks with the same names. None of their valid or test facts is used


SOURCES = {
    "fb15k_237": Source(40_000, 1500, ("fb_100", "grail_fb_v1", "grail_fb_v2", "jf17k", "fb_auto")),
    "wn18rr": Source(28_000, 1000, ("grail_wn_v1", "grail_wn_v2")),
    "codex_s": Source(8_000, 1500, ("wk_100",)),
    "wd50k": Source(22_000, 1500, ("wk_100", "wd20k100_v1")),
    "wd50k_100": Source(6_000, 1500, ("wd20k100_v1",)),
    "jf17k_statements": Source(28_000, 1500, ("jf17k", "jf17k_3", "jf17k_4", "fb_auto")),
    "wikipeople_partial": Source(20_000, 1500, ("wikipeople_3", "wikipeople_4")),
    "tables": Source(18_000, 400),
    "events": Source(14_000, 2000),
    "rules": Source(18_000, 500),
    "stars": Source(20_000, 200),
}
GENERATED = {"tables": generated.table, "events": generated.events, "rules": generated.ruled, "stars": generated.stars}
VALIDATION = ["nl_100", "wk_100", "fb_100", "jf_ind", "wp_ind", "fb_auto", "jf17k_4", "wikipeople_4"]


def entity_sets(facts: Facts, entity: torch.Tensor) -> torch.Tensor:
    """[F] Equal for facts with the same entities, whatever their relations and roles."""
    return torch.zeros_like(facts.relation).index_add_(0, facts.fact, scramble(entity))


def bare(name: str) -> str:
    """Freebase's ids come with several prefixes."""
    return name.removeprefix("/m/").removeprefix("m.")


def train_graph(name: str) -> Graph:
    dataset = benchmark(name)
    facts, ids = dataset.train.facts, {bare(entity): id for entity, id in dataset.vocabulary.entities.ids.items()}
    for relative in map(benchmark, SOURCES[name].relatives):
        ours = torch.tensor([ids.get(bare(entity), -1) for entity in relative.vocabulary.entities])
        held = Facts.cat([relative.valid.facts, relative.test.facts])
        facts = facts[~torch.isin(entity_sets(facts, facts.entity), entity_sets(held, ours[held.entity]))]
    return replace(dataset.train, facts=facts)


def graphs(name: str, draw: Generator) -> Iterator[Graph]:
    """Graphs of one source, without end."""
    while name in GENERATED:
        yield GENERATED[name](draw)
    whole = train_graph(name)
    longer = whole.facts[whole.facts.arity > 2]
    while True:
        graph = piece(replace(whole, facts=longer) if len(longer) > 10_000 and draw.random() < 0.4 else whole, draw)
        is_binary = (graph.facts.arity == 2).float().mean() > 0.5
        yield with_echoes(graph, draw) if is_binary and draw.random() < 0.3 else graph
