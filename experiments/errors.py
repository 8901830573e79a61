"""Fits the network of `kgf check` to planted errors: python experiments/errors.py [TABLE...]"""

import random
import string
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from pretraining import generated
from torch.nn.functional import binary_cross_entropy_with_logits

from kgframework import KnowledgeGraph, Predictor, read
from kgframework.data.benchmarks.download import fetch
from kgframework.data.load import benchmark
from kgframework.data.splits import among, distinct
from kgframework.facts import Facts
from kgframework.inference import suspects
from kgframework.inference.load import pretrained
from kgframework.names import Names, Vocabulary

GRAPHS = "fb_auto", "jf17k_4", "umls", "wd50k_100", "nl_100", "grail_fb_v2"
SWAPPED, MISTYPED, JUDGED = 0.02, 0.006, 6000  # shares of the slots, and the slots that are judged in each graph
GENERATED, SMALL, STEPS = 30, 10, 3000


def planted(graph, draw):
    """The graph with errors, and its wrong slots. Half of the swaps favour common values, and typos often recur."""
    facts, names = graph.facts, graph.vocabulary.entities
    entity, roles, new, players, again = facts.entity.tolist(), facts.role.tolist(), {}, {}, {}
    for role, one in zip(roles, entity, strict=True):
        players.setdefault(role, []).append(one)
    pools = {role: (ids, sorted(set(ids))) for role, ids in players.items()}
    for slot, role in enumerate(roles):
        chance, right = draw.random(), entity[slot]
        if (role, right) in again and draw.random() < 0.3:
            entity[slot] = again.pop((role, right))
        elif chance < SWAPPED:
            entity[slot] = draw.choice(draw.choice(pools[role]))
        elif chance < SWAPPED + MISTYPED and len(pools[role][1]) < len(pools[role][0]) / 2:
            word = names[right]
            for _ in range(draw.choice([1, 1, 1, 2, 4])):
                at = draw.randrange(len(word))
                word = word[:at] + draw.choice(string.ascii_lowercase) + word[at + draw.randrange(2) :]
            entity[slot] = names.ids[word] if word in names else new.setdefault(word, len(names) + len(new))
            if draw.random() < 0.3:
                again[role, right] = entity[slot]
    wrong = replace(facts, entity=torch.tensor(entity))
    changed = (wrong.entity != facts.entity) & ~among(wrong, facts)[facts.fact]
    changed |= (facts.fact.bincount(changed.float()) > 0)[facts.fact] & (facts.arity == 2)[facts.fact]
    return replace(graph.with_entities(dict.fromkeys(new, torch.nan)), facts=wrong), changed


@torch.no_grad()
def signs_of(graph, slots):
    judge = Predictor(pretrained(graph).model, graph).judge  # with the graph's own ids
    return suspects.signs(judge, graph.vocabulary.entities, slots, torch.ones(len(graph.facts))).signs


def of_planted(graph, judged, beside=False):
    """With `beside`, the right facts stay in the graph beside the wrong ones."""
    right, (graph, wrong) = graph.facts, planted(graph, random.Random(graph.facts.slots if beside else 0))
    if beside:
        graph = replace(graph, facts=Facts.cat([graph.facts, right := right[~among(right, graph.facts)]]))
        wrong = torch.cat([wrong, wrong.new_zeros(right.slots)])
    slots = (torch.rand(len(graph.facts)) < judged / graph.facts.slots)[graph.facts.fact].nonzero().squeeze(1)
    return signs_of(graph, slots), wrong[slots].float(), torch.ones(len(slots))


def of_codex():
    """The valid triples of CoDEx-S, true and false, are real and hard cases. They are weighted to be 5% false."""
    parts = [read(fetch("codex_s") / f"{name}.txt", format="triples") for name in ("train", "valid", "valid_negatives")]
    train, true, false = (KnowledgeGraph(part.vocabulary, part.facts) for part in parts)
    graph = train.add(true).add(false)
    slots = torch.arange(train.facts.slots, graph.facts.slots)
    wrong = slots >= train.facts.slots + true.facts.slots
    return signs_of(graph, slots), wrong.float(), torch.where(wrong, 0.2, 4)


def named(graph, draw):
    """A generated graph, with made-up words for names."""
    words = (
        f"{''.join(draw.choices(string.ascii_lowercase, k=draw.randint(3, 12)))}{n}" for n in range(graph.entities)
    )
    relations = ["row"] if graph.relations == 1 else map(str, range(graph.relations))
    vocabulary = Vocabulary(Names(words), Names(relations), Names(map(str, range(graph.roles))), values=graph.values)
    return KnowledgeGraph(vocabulary, distinct(graph.facts))


def grid(draw):
    """A small table: many combinations of some free columns, and columns that follow from one of them exactly."""
    sizes = draw.integers(2, 12, draw.integers(2, 4))
    rows = np.indices(sizes).reshape(len(sizes), -1).T
    rows = draw.permutation(rows)[: max(40, int(len(rows) * min(draw.uniform(0.3, 1.3), 1)))]
    parents = draw.integers(len(sizes), size=draw.integers(1, 4))
    children = [draw.integers(draw.integers(2, 8), size=12)[rows[:, parent]] for parent in parents]
    cells = np.column_stack([rows, *children])
    role = np.broadcast_to(np.arange(cells.shape[1]), cells.shape)
    return generated.to_graph(np.zeros(len(cells), int), role, 12 * role + cells)


def of_small(draw):
    for number, make in enumerate([grid] * 5 * SMALL + [generated.ruled] * SMALL):
        graph = named(make(draw), random.Random(0))
        yield of_planted(graph, JUDGED // 6, beside=number % 4 > 0)


def fit(signs, wrong, weight):
    """The scaling of the signs is folded into the first layer."""
    mean, spread, network = signs.mean(0), signs.std(0) + 0.3, suspects.network()
    network[2].bias.data.fill_(-4)
    optimizer = torch.optim.AdamW(network.parameters(), 0.03, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, STEPS)
    for rows in torch.randint(len(signs), (STEPS, 4096)):
        binary_cross_entropy_with_logits(network((signs[rows] - mean) / spread), wrong[rows], weight[rows]).backward()
        optimizer.step(), schedule.step(), optimizer.zero_grad()
    network[0].weight.data /= spread
    network[0].bias.data -= network[0].weight.data @ mean
    return network


if __name__ == "__main__":
    torch.manual_seed(0)
    draw, graphs = (
        np.random.default_rng(0),
        [KnowledgeGraph(data.vocabulary, data.train.facts) for data in map(benchmark, GRAPHS)],
    )
    graphs += [KnowledgeGraph(table.vocabulary, distinct(table.facts)) for table in map(read, sys.argv[1:])]
    parts = [of_codex(), *(of_planted(graph, JUDGED) for graph in graphs)]
    for make in [*[partial(generated.table, dirty=False)] * 2, generated.ruled] * (GENERATED // 3):
        parts.append(of_planted(named(make(draw), random.Random(0)), JUDGED // 3))
    parts += of_small(np.random.default_rng(1))
    torch.save(fit(*map(torch.cat, zip(*parts, strict=True))).state_dict(), suspects.WEIGHTS)
