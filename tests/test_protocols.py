"""The inductive protocols, against ranks counted one query at a time."""

from collections import Counter

import pytest
import torch
from emerging import emerging, to_slots
from torch.testing import assert_close
from toys import toy_dataset

from kgframework.data.assemble import from_tuples
from kgframework.evaluation.entities import entity_ranks
from kgframework.evaluation.protocol import evaluate
from kgframework.evaluation.roles import role_ranks
from kgframework.evaluation.sampled import draw_others, sampled_ranks
from kgframework.facts import HIDDEN, QUALIFIER
from kgframework.index import KnownAnswers
from kgframework.models.frequency import Frequency


def rank(score, truth, rivals):
    rivals = set(rivals) - {truth}
    return 1 + sum((score(rival) > score(truth)) + (score(rival) == score(truth)) / 2 for rival in rivals)


def role_query(relation, fact, asked):
    """What stays visible when the role of slot number `asked` is."""
    if fact[asked].kind == QUALIFIER:
        return relation, fact[asked].entity, sorted(fact[:asked] + fact[asked + 1 :])
    own = [slot.entity for slot in fact if slot.kind != QUALIFIER]
    return asked, own, sorted(fact[len(own) :])


@pytest.mark.parametrize("seed", range(3))
def test_role_ranks_match_brute_force(seed):
    data = emerging(seed, entities=6)  # few entities, so that there is much to filter
    support, test = to_slots(data.test.graph.facts), to_slots(data.test.facts)
    known = zip(data.known.relation.tolist(), to_slots(data.known), strict=True)
    known = [(role_query(r, fact, i), slot.role) for r, fact in known for i, slot in enumerate(fact)]
    plays = Counter((slot.role, slot.entity) for fact in support for slot in fact)
    uses = Counter(slot.role for fact in support for slot in fact)
    roles, expected, filtered = {slot.role for fact in support + test for slot in fact}, [], 0
    for relation, fact in zip(data.test.facts.relation.tolist(), test, strict=True):
        for i, slot in enumerate(fact):
            true = {role for query, role in known if query == role_query(relation, fact, i)}
            filtered += len(true) - 1
            expected.append(rank(lambda role, e=slot.entity: (plays[role, e], uses[role]), slot.role, roles - true))
    assert filtered
    assert role_ranks(Frequency(data.schema), data.test, data.known)[:, 0].tolist() == expected


def test_an_asked_role_takes_its_twins_and_its_relation_with_it():
    facts = emerging().test.facts
    for slot in range(facts.slots):
        [query], _ = facts.queries(torch.tensor([slot]))
        asked, whole = query.asking_role(facts.entity[[slot]]), facts[facts.fact[[slot]]]
        own = facts.kind[slot] != QUALIFIER
        assert torch.equal(asked.role[0] == HIDDEN, whole.kind != QUALIFIER if own else query.is_hidden[0])
        assert (asked.relation == HIDDEN) == own
        assert torch.equal(asked.entity[0], whole.entity)


@pytest.mark.parametrize("ids", [1, 7, 50, 60])
def test_the_others_are_distinct_uniform_and_never_the_truth(ids):
    others = draw_others(torch.arange(4000), torch.full((4000,), ids // 2), ids)
    assert others.shape == (4000, min(ids, 50) - 1)
    assert (others.sort(1).values.diff(dim=1) > 0).all()
    expected = torch.full((ids,), others.shape[1] / max(ids - 1, 1)).index_fill(0, torch.tensor(ids // 2), 0)
    assert_close(others.flatten().bincount(minlength=ids) / 4000, expected, atol=0, rtol=0.03)


def test_sampled_ranks_have_the_mean_that_the_full_rank_implies():
    ranks = sampled_ranks(torch.arange(201.0).repeat(500, 1), torch.full((500,), 160), torch.arange(500), draws=5)
    assert ranks.mean().item() == pytest.approx(1 + 49 * 40 / 200, abs=0.2)
    assert not torch.equal(ranks[:, 0], ranks[:, 1])
    assert (sampled_ranks(torch.zeros(3, 201), torch.arange(3), torch.arange(3), draws=5) == 25.5).all()


def test_inductive_entity_ranks_match_brute_force_in_any_chunks(monkeypatch):
    data = emerging(entities=120)
    model, known = Frequency(data.schema), KnownAnswers.of(data.known)
    support, test, true = to_slots(data.test.graph.facts), to_slots(data.test.facts), to_slots(data.known)
    plays = Counter((slot.role, slot.entity) for fact in support for slot in fact)
    degree = Counter(slot.entity for fact in support for slot in fact)
    entities, true = {slot.entity for fact in support + test for slot in fact}, {tuple(sorted(f)) for f in true}
    ranks = entity_ranks(model, data.test, known, draws=2)
    for number, (fact, i) in enumerate((whole, i) for whole in test for i in range(len(whole))):
        role, kind, truth = fact[i]
        rivals = {e for e in entities if tuple(sorted([*fact[:i], (role, kind, e), *fact[i + 1 :]])) not in true}
        drawn = draw_others(2 * number + torch.arange(2), torch.tensor([truth] * 2), data.test.graph.entities).tolist()
        expected = [rank(lambda e, role=role: (plays[role, e], degree[e]), truth, some) for some in (rivals, *drawn)]
        assert ranks[number].tolist() == expected
    monkeypatch.setattr(model, "queries_per_chunk", lambda tables: 7)
    assert torch.equal(entity_ranks(model, data.test, known, draws=2), ranks)


def test_metrics_are_split_by_what_is_new():
    data = emerging()
    found = evaluate(Frequency(data.schema), data, data.test, KnownAnswers.of(data.known), "test")
    expected = []
    for fact in to_slots(data.test.facts):
        new = any(s.entity >= data.train.entities for s in fact), any(s.role >= data.train.roles for s in fact)
        expected += [(("seen", "u_rel"), ("u_ent", "u_both"))[new[0]][new[1]]] * len(fact)
    assert found.columns["novelty"] == expected and len(set(expected)) == 4
    assert list(found.metrics) == ["test", "test_sampled", "test_roles", "test_roles_sampled"]
    for metrics in found.metrics.values():
        assert {name: part["queries"] for name, part in metrics["by_novelty"].items()} == Counter(expected)
    ranks = [rank for rank, name in zip(found.columns["rank"], expected, strict=True) if name == "u_ent"]
    assert found.metrics["test"]["by_novelty"]["u_ent"]["mrr"] == pytest.approx(sum(1 / r for r in ranks) / len(ranks))


def test_subjects_and_objects_are_measured_apart_wherever_they_stand():
    facts = [("P0/P1_h/P1_t", f"q{i % 2}", f"s{i % 5}", f"o{i % 7}") for i in range(30)]
    data = from_tuples(facts[:20], facts[20:25], facts[25:])
    found = evaluate(Frequency(data.schema), data, data.test, KnownAnswers.of(data.known), "test")
    reciprocal = torch.tensor(found.columns["rank"]).reciprocal().view(5, 3).numpy()
    by_kind = {kind: part["mrr"] for kind, part in found.metrics["test"]["by_kind"].items()}
    assert by_kind == pytest.approx({"subject_object": reciprocal[:, 1:].mean(), "other": reciprocal[:, 0].mean()})
    assert found.metrics["test_roles"]["by_kind"]["other"]["mrr"] == 1  # the qualifiers' values play no other role


def test_a_fixed_graph_has_roles_but_no_samples_and_no_novelty():
    data = toy_dataset()
    found = evaluate(Frequency(data.schema), data, data.test, KnownAnswers.of(data.known), "test")
    assert list(found.metrics) == ["test", "test_roles"] and "novelty" not in found.columns
    assert found.metrics["test"]["candidates"] == 12
