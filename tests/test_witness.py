"""Witness as a whole: what it learns, what it may not see, and what it gives as reasons."""

import random
from copy import deepcopy
from dataclasses import replace
from functools import cache

import pytest
import torch
from toys import to_facts, toy_dataset, toy_settings

import kgframework
from kgframework.data.assemble import from_tuples
from kgframework.data.batches import Batches
from kgframework.errors import UserError
from kgframework.evaluation.entities import rank_entities
from kgframework.facts import Graph, Split
from kgframework.index import KnownAnswers
from kgframework.inference.predictor import Predictor
from kgframework.keys import fact_keys
from kgframework.models.witness import Witness
from kgframework.models.witness.holdout import alone_in_joining
from kgframework.runner.run import run

SMALL = ["model=witness", "model.dim=16", "model.layers=1", "model.shortlist=16", "model.rehearsals=2"]


def people(prefix="", count=120):
    """Each person works at a firm and lives in its town. Only the firm tells where: no embedding gets that in time."""
    draw = random.Random(prefix)
    works = [(f"{prefix}works", f"{prefix}p{i}", f"{prefix}firm{draw.randrange(30)}") for i in range(count)]
    seats = [(f"{prefix}seat", f"{prefix}firm{i}", f"{prefix}town{i}") for i in range(30)]
    lives = [(f"{prefix}lives", person, firm.replace("firm", "town")) for _, person, firm in works]
    return works + seats + lives[20:], lives[:10], lives[10:20]


def world(inductive=False, changed=False):
    if inductive:
        support, valid, test = people("new_")
        return from_tuples(people()[0], valid, test, support)
    dataset = from_tuples(*people())
    # Validation may choose how far the judge is trusted, so it only loses facts. Test facts also get wrong answers.
    return replace(dataset, valid=altered(dataset.valid, 0), test=altered(dataset.test, 1)) if changed else dataset


def altered(split, shift):
    """The first fact, and five more with their answers moved round by `shift`."""
    entity = split.facts.entity.clone()
    entity[3::2] = entity[3::2].roll(shift)
    return Split(split.graph, replace(split.facts, entity=entity)[:6])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    @cache
    def train(**dataset):
        folder = tmp_path_factory.mktemp("witness")
        settings = toy_settings(*SMALL, "trainer.max_epochs=1", "model.judge_epochs=15")
        result = run(settings | {"dataset": {"_target_": "test_witness.world", **dataset}}, folder)
        return result, kgframework.load(folder)

    return train


def test_evidence_answers_what_the_embeddings_alone_cannot(trained):
    result, _ = trained()
    assert result["history"][-1]["valid/mrr"] < 0.3 and result["test"]["mrr"] > 0.8


def test_it_answers_in_a_graph_of_new_entities_and_roles(trained):
    result, predictor = trained(inductive=True)
    assert not predictor.model.embeddings and result["test"]["mrr"] > 0.8


def test_changing_and_removing_other_held_out_facts_changes_no_score(trained):
    (_, one), (_, other) = trained(), trained(changed=True)  # each is trained from the start
    assert not torch.equal(one.dataset.test.facts.entity[:12], other.dataset.test.facts.entity)
    other.model.trust.copy_(one.model.trust)  # the one number that validation chooses
    dataset = replace(one.dataset, valid=altered(one.dataset.valid, 1), test=altered(one.dataset.test, 1))
    predictors = one, other, Predictor(one.model, dataset, "cpu")
    for question in (("lives", "p0", "?"), ("lives", "p10", "?"), ("lives", "?", "town3")):
        first, *others = ({a["entity"]: a["score"] for a in p.predict(*question, top=1000)} for p in predictors)
        assert others == [first, first]


def test_on_random_facts_the_held_out_examples_find_nothing():
    graph = toy_dataset(entities=200, sizes=(600, 1, 1))
    model = Witness(graph.schema, embeddings=1, folds=3, dim=8, layers=1, shortlist=10).eval()
    with torch.no_grad():
        answers = torch.cat([part.answers for part in model.examples(graph.train)])
    assert len(answers) > 500 and answers[:, :-1].sum() / answers.sum() < 0.1  # chance is 0.05, and a leak about 1


def test_an_embedding_trains_on_all_facts_but_its_fold():
    dataset = toy_dataset()
    facts, (batch,) = dataset.train.facts, Batches(dataset.train, "slots", 1000, False, seed=0).epoch(0)
    shown = []
    for embedding in Witness(dataset.schema, embeddings=2, folds=4, dim=8).parts():
        rows = embedding.loss(None, batch, lambda _, kept: kept.answer_row)
        shown.append(set(facts.fact[batch.slots[rows]].tolist()))
        assert shown[-1] == set((~embedding.kept_from(fact_keys(facts))).nonzero().flatten().tolist())
    assert len(shown[0]) < len(facts) == len(shown[0] | shown[1])


def test_the_embeddings_get_their_folds_only_once_the_judge_has_learned():
    dataset = toy_dataset()
    model, seen = Witness(dataset.schema, embeddings=2, dim=8, folds=3, rehearsals=1, withheld=0.5), []
    for epoch in range(4):
        model.start_epoch(dataset.train, epoch, 4)
        seen.append((model.judge.fitted, *(embedding.withholding for embedding in model.embeddings)))
    assert seen == [(False, True, True)] * 2 + [(True, False, False)] * 2
    judge = deepcopy(model.judge.state_dict())
    model.finish(dataset.train, lambda: 0.0)
    torch.testing.assert_close(model.judge.state_dict(), judge)  # it never learns from facts that they have seen


@pytest.mark.parametrize("inductive", [False, True])
def test_taking_an_explanations_facts_away_lowers_the_score(trained, inductive):
    _, predictor = trained(inductive=True) if inductive else trained()
    model, split = predictor.model, predictor.dataset.test
    graph, tables = split.graph, model.encode(split.graph)
    for slot in range(10):
        query, answer = split.facts.query(torch.tensor([slot]), 2), int(split.facts.entity[slot])
        facts, shares = zip(*model.explain(tables, query, answer), strict=True)
        assert sum(shares) == pytest.approx(1) and list(shares) == sorted(shares, reverse=True) and min(shares) > 0
        rest = graph.facts[torch.ones(len(graph.facts), dtype=torch.bool).index_fill_(0, torch.tensor(facts), False)]
        before, after = (model.scores(model.encode(g), [query])[0, answer] for g in (graph, replace(graph, facts=rest)))
        assert after < before - 0.1


def test_facts_that_are_missed_only_together_are_listed_together(trained, monkeypatch):
    def any_path(_, listed, answer):  # stands for a judge to whom one path is as good as many
        rows = listed.paths.row[listed.paths.candidate == answer]
        return rows.bincount(minlength=len(listed.entity)).sign().double()

    monkeypatch.setattr(Witness, "_odds", any_path)
    ways = [("works", "Ada", "A"), ("seat", "A", "London"), ("works", "Ada", "B"), ("seat", "B", "London")]
    (answer,) = trained()[1].predict("lives", "Ada", "?", candidates=["London"], explain=True, support=ways)
    assert [reason["share"] for reason in answer["evidence"]] == pytest.approx([0.25] * 4)


def test_support_counts_at_once_and_is_named_as_the_reason(trained):
    _, predictor = trained()
    support = [("works", "Ada", "Babbage_Ltd"), ("seat", "Babbage_Ltd", "London"), ("works", "Bo", "firm7")]
    (best,) = predictor.predict("lives", "Ada", "?", top=1, explain=True, support=support)
    assert best["entity"] == "London"
    assert len(best["evidence"]) == 2 and all("Babbage_Ltd" in reason["fact"] for reason in best["evidence"])
    assert predictor.predict("lives", "Bo", "?", top=1, support=support)[0]["entity"] == "town7"


def test_a_known_answer_comes_first_and_is_its_own_reason(trained):
    (best,) = trained()[1].predict("seat", "firm3", "?", top=1, explain=True)
    (reason,) = best["evidence"]
    assert (best["entity"], best["score"], reason["share"]) == ("town3", 0, 1) and "seat" in reason["fact"]


@pytest.mark.parametrize(("mrr", "kept"), [(lambda trust: -abs(trust - 0.45), 0.4), (lambda trust: -trust, 0)])
def test_a_judge_that_does_harm_on_validation_is_trusted_less_or_not_at_all(trained, mrr, kept):
    _, predictor = trained()
    model, dataset = deepcopy(predictor.model), predictor.dataset
    model.finish(dataset.train, lambda: mrr(float(model.trust)))
    assert float(model.trust) == pytest.approx(kept)


def test_a_graph_of_one_fact_still_gives_ranks():
    dataset = from_tuples([("r", "a", "b")], [("r", "b", "a")], [("s", "a", "b", "c")])
    model = Witness(dataset.schema, dim=8).eval()
    model.finish(dataset.train, lambda: 0.0)
    assert rank_entities(model, dataset.test, KnownAnswers.of(dataset.known)).isfinite().all()


@pytest.mark.parametrize("settings", [{"fanout": 10**6}, {"embeddings": 0, "evidence": False}, {"dim": 0}])
def test_unusable_settings_are_refused(settings):
    with pytest.raises(UserError, match=r"model\."):
        Witness(toy_dataset().schema, **settings)


def test_unlinked_cases_leave_out_the_pairs_that_another_fact_joins():
    rows = [(0, [(0, 0), (1, 1)]), (1, [(2, 1), (3, 0)]), (0, [(0, 1), (1, 2)])]
    assert alone_in_joining(Graph(to_facts(rows), 3, 2, 4)).tolist() == [False, False, True]
