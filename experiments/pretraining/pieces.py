"""Many graphs out of one: parts of it with other sizes and densities, as people's own graphs have."""

from dataclasses import replace

import torch
from generated import log_uniform
from numpy.random import Generator

from kgframework.data.splits import distinct, holding
from kgframework.facts import Facts, Graph
from kgframework.tensors import sample


def compact(graph: Graph, facts: Facts) -> Graph:
    used, entity = facts.entity.unique(return_inverse=True)
    values = None if graph.values is None else graph.values[used]
    return replace(graph, facts=replace(facts, entity=entity), entities=len(used), values=values)


def piece(graph: Graph, draw: Generator) -> Graph:
    """The facts among the entities near some seeds, of some of the relations, and thinned."""
    facts, wanted = graph.facts, log_uniform(draw, 800, 20000)
    if draw.random() < 0.5:
        facts = facts[(torch.rand(graph.relations) < draw.uniform(0.15, 0.8))[facts.relation]]
    if draw.random() < 0.3:
        facts = facts[torch.rand(len(facts)) < draw.uniform(0.3, 1)]
    if len(facts) < 100:
        return piece(graph, draw)
    holders, cap = replace(graph, facts=facts).index.by_entity, int(log_uniform(draw, 3, 60))
    reached, hops, seeds = torch.zeros(graph.entities, dtype=torch.bool), int(draw.integers(1, 5)), 1.0
    while int((inside := ~holding(facts, ~reached[facts.entity])).sum()) < min(wanted, len(facts) / 2):
        here, seeds = facts.entity[torch.randint(facts.slots, (int(seeds),))], min(seeds * 1.3, wanted / 20)
        for _ in range(hops):
            here = facts[facts.fact[holders.members[sample(*holders.range(here), cap)[1]]]].entity.unique()
            here = here[torch.randperm(len(here))[: int(wanted / 20)]]
            reached[here] = True
    return compact(graph, facts[inside])


def with_echoes(graph: Graph, draw: Generator) -> Graph:
    """Some relations again under other names, in part and perhaps reversed, as in graphs that were read from text."""
    parts, relations, roles = [graph.facts], graph.relations, graph.roles
    binary = graph.facts[graph.facts.arity == 2]
    for _ in range(draw.integers(1, 3)):
        share = torch.rand(graph.relations) * (torch.rand(graph.relations) < draw.uniform(0.2, 0.8))
        echo = binary[torch.rand(len(binary)) < share[binary.relation]]
        pairs, flipped = echo.entity.view(-1, 2), (torch.rand(graph.relations) < 0.5)[echo.relation, None]
        entity = pairs.flip(1).where(flipped, pairs).flatten()
        parts.append(replace(echo, relation=echo.relation + relations, role=echo.role + roles, entity=entity))
        relations, roles = relations + graph.relations, roles + graph.roles
    facts = distinct(Facts.cat(parts))
    return compact(
        replace(graph, relations=relations, roles=roles), facts[torch.rand(len(facts)) < draw.uniform(0.6, 1)]
    )
