"""Small random graphs, and facts as plain Python values for oracles to read."""

import random

import torch

from kgframework.facts import FURTHER, Dataset, Facts, Graph, Split
from kgframework.names import Names, Vocabulary
from kgframework.runner.config import compose


def to_facts(rows):
    """Facts from (relation, [(role, entity), ...]) rows."""
    slots = [(role, min(place, FURTHER), entity) for _, pairs in rows for place, (role, entity) in enumerate(pairs)]
    role, kind, entity = torch.tensor(slots).T.contiguous()
    return Facts(torch.tensor([r for r, _ in rows]), torch.tensor([len(p) for _, p in rows]), role, kind, entity)


def to_rows(facts):
    pairs = list(zip(facts.role.tolist(), facts.entity.tolist(), strict=True))
    spans = zip(facts.relation.tolist(), facts.start.tolist(), facts.arity.tolist(), strict=True)
    return [(relation, pairs[start : start + arity]) for relation, start, arity in spans]


def toy_dataset(seed=0, entities=12, arities=(2, 2, 3, 4), sizes=(60, 15, 15)):
    """Distinct random tuples with a relation per entry of `arities`. Entities repeat within facts."""
    draw, rows = random.Random(seed), {}
    while len(rows) < sum(sizes):
        relation = draw.randrange(len(arities))
        roles = range(sum(arities[:relation]), sum(arities[: relation + 1]))
        rows[relation, tuple((role, draw.randrange(entities)) for role in roles)] = None
    rows = list(rows)
    train, valid, test = (to_facts(rows[sum(sizes[:i]) : sum(sizes[: i + 1])]) for i in range(3))
    graph = Graph(train, entities, len(arities), sum(arities))
    counts = {"e": entities, "r": len(arities), "role": sum(arities)}
    vocabulary = Vocabulary(*(Names(f"{prefix}{i}" for i in range(count)) for prefix, count in counts.items()))
    return Dataset(vocabulary, graph, Split(graph, valid), Split(graph, test), checksum=f"toy{seed}")


def toy_settings(*overrides, **dataset):
    """The settings of a short run on `toy_dataset(**dataset)`."""
    settings = compose(["logger=csv", "trainer=cpu", "trainer.max_epochs=3", "recipe.precision=float32", *overrides])
    return settings | {"dataset": {"_target_": "toys.toy_dataset", **dataset}}
