"""Ranks against brute force, on random graphs with ties, repeated entities and repeated roles."""

import math
import random
from collections import Counter

import pytest
import torch
from toys import to_facts, to_rows, toy_dataset

from kgframework.errors import UserError
from kgframework.evaluation.entities import rank_entities
from kgframework.evaluation.metric import RankMetric
from kgframework.evaluation.ranks import filtered_rank
from kgframework.evaluation.relations import rank_relations
from kgframework.facts import HIDDEN, Graph, Split
from kgframework.index import KnownAnswers
from kgframework.models.base import ProductModel
from kgframework.models.frequency import Frequency
from kgframework.models.tables import Lookup


class SmallIntegers(ProductModel):
    """Exact scores with many ties."""

    def __init__(self, schema, largest=1):
        super().__init__(Lookup(schema, entity=3, relation=3, init=lambda w: w.data.random_(-largest, largest + 1)))

    def query(self, query):
        return query.relation + query.entity.sum(1)

    def naive(self, relation, pairs, slot, candidate):
        table = self.encoder
        others = sum(table.entity[entity] for place, (_, entity) in enumerate(pairs) if place != slot)
        return ((table.relation[relation] + others) @ table.entity[candidate]).item()

    def queries_per_chunk(self, tables):
        return 7


def mean_rank(truth, rivals):
    return 1 + sum(score > truth for score in rivals) + sum(score == truth for score in rivals) / 2


def brute_force(score, asked, known, candidates):
    true = {(relation, tuple(sorted(pairs))) for relation, pairs in known}
    for relation, pairs in asked:
        for slot, (role, answer) in enumerate(pairs):
            others = pairs[:slot] + pairs[slot + 1 :]
            rivals = [e for e in candidates if (relation, tuple(sorted([*others, (role, e)]))) not in true]
            yield mean_rank(score(relation, pairs, slot, answer), [score(relation, pairs, slot, e) for e in rivals])


@pytest.mark.parametrize("seed", range(8))
def test_entity_ranks_match_brute_force(seed):
    draw, schema = random.Random(seed), toy_dataset(entities=7).schema
    rows = [
        (draw.randrange(2), [(draw.randrange(2), draw.randrange(6)) for _ in range(draw.choice([2, 2, 3, 5]))])
        for _ in range(150)
    ]
    candidates = torch.arange(7) < 6 if seed % 2 else None
    split = Split(Graph(to_facts(rows[:120]), 7, schema.relations, schema.roles), to_facts(rows[120:]), candidates)
    model = SmallIntegers(schema)
    ranks = rank_entities(model, split, KnownAnswers.of(to_facts(rows)))
    assert ranks.tolist() == list(brute_force(model.naive, rows[120:], rows, range(7 - seed % 2)))


def test_frequency_counts_the_asked_role_in_train_only():
    data = toy_dataset()
    plays = Counter(pair for _, pairs in to_rows(data.train.facts) for pair in pairs)
    occurs = Counter(data.train.facts.entity.tolist())

    def count(relation, pairs, slot, candidate):
        return plays[pairs[slot][0], candidate], occurs[candidate]

    ranks = rank_entities(Frequency(data.schema), data.test, KnownAnswers.of(data.known))
    assert ranks.tolist() == list(brute_force(count, to_rows(data.test.facts), to_rows(data.known), range(12)))


def test_a_constant_model_ranks_at_chance():
    data = toy_dataset(entities=1001)
    ranks = rank_entities(SmallIntegers(data.schema, largest=0), data.test, KnownAnswers.of(data.known))
    assert ranks.tolist() == pytest.approx([501] * data.test.facts.slots, abs=1)


@pytest.mark.parametrize("seed", range(3))
def test_relation_ranks_match_brute_force(seed):
    data = toy_dataset(seed, entities=5, arities=(2, 2, 2, 4, 4), sizes=(50, 5, 20))
    model = SmallIntegers(data.schema)
    arity = {relation: len(pairs) for relation, pairs in to_rows(data.train.facts)}
    true = {(relation, *(entity for _, entity in pairs)) for relation, pairs in to_rows(data.known)}

    train = to_rows(data.train.facts)
    slots = [pair for _, pairs in train for pair in pairs]

    def plays(role, entity):
        overall = (sum(e == entity for _, e in slots) + 1) / (len(slots) + 1)
        return math.log((slots.count((role, entity)) + 20 * overall) / (sum(r == role for r, _ in slots) + 20))

    def score(relation, pairs):
        if arity[relation] != len(pairs):
            return -torch.inf
        roles = next([role for role, _ in own] for other, own in train if other == relation)
        pairs, total = [(role, entity) for role, (_, entity) in zip(roles, pairs, strict=True)], 0
        for slot, (_, entity) in enumerate(pairs):
            odds = [math.exp(model.naive(relation, pairs, slot, e)) for e in range(data.train.entities)]
            total += math.log(odds[entity] / sum(odds)) + sum(plays(*p) for at, p in enumerate(pairs) if at != slot)
        return total / len(pairs) + math.log(sum(other == relation for other, _ in train) + 1)

    expected = [
        mean_rank(score(relation, pairs), [score(r, pairs) for r in arity if (r, *(e for _, e in pairs)) not in true])
        for relation, pairs in to_rows(data.test.facts)
    ]
    assert rank_relations(model, data.test, data.known).tolist() == expected


def test_a_query_holds_no_trace_of_its_answer():
    facts = toy_dataset().train.facts
    for query in facts.queries(torch.arange(facts.slots))[0]:
        assert torch.equal(query.entity == HIDDEN, query.is_hidden)


def test_nan_is_an_error_and_infinities_are_ordered():
    inf = torch.inf
    assert filtered_rank(torch.tensor([[inf, -inf, -inf, 0]]), torch.tensor([1])).item() == 3.5
    with pytest.raises(UserError, match="NaN"):
        filtered_rank(torch.tensor([[1, torch.nan, 0]]), torch.tensor([0]))


@pytest.mark.parametrize("ranked", [[0], [0, 1, 1]])
def test_the_metric_refuses_a_query_ranked_twice_or_never(ranked):
    metric = RankMetric(queries=2)
    metric.update(torch.tensor(ranked), torch.ones(len(ranked)))
    with pytest.raises(RuntimeError, match="exactly once"):
        metric.compute()
