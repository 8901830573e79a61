from collections import Counter

import pytest
import torch
from emerging import emerging, to_slots

from kgframework.data.tasks import Tasks
from kgframework.errors import UserError
from kgframework.facts import HIDDEN, QUALIFIER, UNSEEN, Facts, Graph

GRAPH = emerging(entities=45).train
FACTS = [tuple(fact) for fact in to_slots(GRAPH.facts)]


def in_training_ids(task):
    """The support and the query facts of a task that hides nothing."""
    rows = task.graph.rows

    def spell(slots):
        return tuple((int(rows.role[role]), kind, int(rows.entity[entity])) for role, kind, entity in slots)

    answers, asked = iter(task.answer.tolist()), []
    for query in task.queries:
        for role, kind, entity in zip(query.role.tolist(), query.kind.tolist(), query.entity.tolist(), strict=True):
            entity[entity.index(HIDDEN)] = next(answers)
            asked.append(spell(zip(role, kind, entity, strict=True)))
    return [spell(fact) for fact in to_slots(task.graph.facts)], asked


def ids(fact):
    return {("role", role) for role, _, _ in fact} | {("entity", entity) for _, _, entity in fact}


@pytest.mark.parametrize("world", [1, 2])
@pytest.mark.parametrize("every_slot", [True, False])
def test_an_epoch_asks_every_fact_and_none_is_in_its_own_support(world, every_slot):
    tasks, times = Tasks(GRAPH, 8, seed=0, hidden=(0, 0), dropped=(0, 0), every_slot=every_slot), Counter()
    for rank in range(world):
        epoch = list(tasks.epoch(0, rank, world))
        assert len(epoch) == len(tasks)
        for support, asked in map(in_training_ids, epoch):
            assert len(set(support)) == len(support)
            assert set(support) <= set(FACTS) - set(asked)
            times.update(asked)
    assert times == {fact: len(fact) if every_slot else 1 for fact in FACTS}


@pytest.mark.parametrize(("size", "dropped", "least"), [(1, 0, 1), (3, 0, 3), (99, 0, 99), (99, 1, 1)])
def test_each_id_of_the_queries_gets_its_support(size, dropped, least):
    for task in Tasks(GRAPH, 4, seed=1, support=size, hidden=(0, 0), dropped=(dropped, dropped)).epoch(0):
        support, asked = in_training_ids(task)
        wanted = set().union(*map(ids, asked))
        assert len(support) <= least * len(wanted)
        assert all(ids(fact) & wanted for fact in support)
        for name in wanted:  # a fact that holds a name twice counts twice

            def uses(facts, name=name):
                return sum(name in {("role", role), ("entity", e)} for fact in facts for role, _, e in fact)

            assert uses(support) >= min(least, uses(set(FACTS) - set(asked)))


def test_between_30_and_80_percent_are_hidden_and_a_relation_with_its_roles():
    tasks, shares = Tasks(emerging(entities=600).train, 40, seed=0), []
    for task in (task for epoch in range(30) for task in tasks.epoch(epoch)):
        facts, rows = task.graph.facts, task.graph.rows
        shares.append((rows.entity == UNSEEN).float().mean())
        own = facts.kind != QUALIFIER
        assert torch.equal(
            rows.role[facts.role[own]] == UNSEEN, rows.relation[facts.relation[facts.fact[own]]] == UNSEEN
        )
    assert 0.2 < min(shares) < 0.4 and 0.7 < max(shares) < 0.9


def test_tasks_depend_on_seed_and_epoch_alone():
    def drawn(seed, epoch):
        torch.rand(1)
        tasks = Tasks(GRAPH, 8, seed, support=2, dropped=(0, 0.5)).epoch(epoch)
        return [(t.graph.facts.entity.tolist(), t.graph.rows.entity.tolist(), t.answer.tolist()) for t in tasks]

    assert drawn(0, 1) == drawn(0, 1)
    assert drawn(0, 0) != drawn(0, 1) != drawn(1, 1)


def test_a_task_stays_small_on_a_large_graph_and_holds_bystanders():
    relation, kind = torch.zeros(20_000, dtype=torch.long), torch.tensor([0, 1]).repeat(20_000)
    graph = Graph(Facts(relation, relation + 2, kind, kind, torch.randint(5000, kind.shape)), 5000, 1, 2)
    task = next(Tasks(graph, 4, seed=0, support=2).epoch(0))
    assert len(task.graph.facts) <= 2 * (8 + 2) and task.graph.entities < 80
    assert (task.graph.index.degree == 0).sum() > (task.graph.index.degree[task.answer] == 0).sum()


@pytest.mark.parametrize("keys", [{"support": 0}, {"hidden": 0.5}, {"hidden": [0.8, 0.3]}, {"dropped": [0, 2]}])
def test_bad_settings_are_named(keys):
    with pytest.raises(UserError, match=f"tasks.{next(iter(keys))}"):
        Tasks(GRAPH, None, seed=0, **keys)
