"""KnowledgeGraph, and a predictor as any model with any such graph."""

import copy
import json
import math
import random
import sys
from collections import ChainMap
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch
from test_saved import SAMPLES, STORED_SCORES
from test_support import FIXED, INDUCTIVE, TRAIN, Reader, printed, rows_of
from torch.overrides import TorchFunctionMode
from toys import toy_dataset
from worlds import random_tuples

import kgframework
from kgframework import KnowledgeGraph, Predictor, UserError
from kgframework.data.named import Numbering, from_tuple
from kgframework.facts import Schema
from kgframework.models.base import Model
from kgframework.models.frequency import Frequency
from kgframework.models.hysae import HySAE
from kgframework.models.metanir import MetaNIR
from kgframework.models.tables import Lookup
from kgframework.models.witness import Witness

NO_NAMES = Schema(0, 0, 0, (2, 3, 4), inductive=True)


def graph_of(rows):
    """An entity such as n7 has the value 7 if that is odd."""
    number = Numbering()
    facts = number(map(from_tuple, rows))
    values = torch.tensor([value_of(name) for name in number.vocabulary.entities], dtype=torch.float64)
    return KnowledgeGraph(replace(number.vocabulary, values=values), facts)


def value_of(name):
    return int(name[1:]) if name[-1] in "13579" else math.nan


def rows(graph):
    return rows_of(graph.facts, graph.vocabulary)


def assert_values(values, names):
    torch.testing.assert_close(values, torch.tensor(list(map(value_of, names)), dtype=torch.float64), equal_nan=True)


@pytest.mark.parametrize("seed", range(5))
def test_add_and_remove_act_as_on_sets(seed):
    draw, pool = random.Random(seed), random_tuples(seed, count=60)
    graph, expected = graph_of(pool[:1]), set(pool[:1])
    for _ in range(10):
        some, before = draw.sample(pool, 8), graph.vocabulary.entities[:]
        if draw.random() < 0.6:
            graph, expected = graph.add(graph_of(some)), expected | set(some)
        else:
            graph, expected = graph.remove(graph_of(some)), expected - set(some)
        assert sorted(rows(graph)) == sorted(expected)
        assert graph.vocabulary.entities[: len(before)] == before
        assert_values(graph.vocabulary.values, graph.vocabulary.entities)


@pytest.mark.parametrize("dataset", [FIXED, INDUCTIVE], ids=["fixed", "inductive"])
def test_support_adds_up_also_after_saving(dataset, tmp_path):
    first, second = ("likes", "x", "y"), ("likes", "y", "z")
    once = Predictor(Reader(dataset.schema), dataset).with_support([first])
    for predictor in (once, kgframework.load(once.save(tmp_path))):
        twice = predictor.with_support([second])
        assert rows(twice.graph) == [*rows_of(dataset.train.facts, dataset.vocabulary), first, second]
        assert twice.predict(*first)[0].known and twice.predict(*second)[0].known
    assert twice.evaluate() == once.evaluate(support=[second])
    assert second not in rows(once.graph)


def test_a_retracted_fact_is_neither_read_nor_known(tmp_path):
    whole = Predictor(Reader(FIXED.schema), FIXED)
    less = kgframework.load(whole.with_graph(whole.graph.remove(graph_of(TRAIN[:1]))).save(tmp_path))
    assert rows(less.graph) == TRAIN[1:]
    assert whole.predict(*TRAIN[0])[0].known and not less.predict(*TRAIN[0])[0].known
    [answer] = less.predict("likes", "c", "?", candidates=["b"], explain=True)
    assert [reason.fact for reason in answer.evidence] == ["likes(c, b)"]


@pytest.mark.parametrize("kind", [Frequency, Witness])
def test_a_model_without_tables_reads_any_graph_and_is_saved_without_splits(kind, tmp_path):
    facts = list(dict.fromkeys(random_tuples(0)))
    predictor = Predictor(kind(NO_NAMES), graph_of(facts[5:]))
    back = kgframework.load(predictor.save(tmp_path / "m.pt"))
    assert back.dataset is None and back.model.schema == NO_NAMES
    assert_values(back.model_input.values, back.graph.vocabulary.entities)
    question = *facts[5][:-1], "?"
    assert back.predict(*question) == predictor.predict(*question)
    assert back.evaluate(facts[:5]).test["queries"] == sum(len(fact) - 1 for fact in facts[:5])
    with pytest.raises(UserError, match="no test facts"):
        back.evaluate()
    with pytest.raises(UserError, match="exists"):
        back.save(tmp_path / "m.pt")


def test_a_model_with_tables_refuses_other_names():
    with pytest.raises(UserError, match="other names"):
        Predictor(HySAE(FIXED.schema, dim=16), graph_of(random_tuples(0)))


def test_a_model_that_was_built_by_hand_is_saved_with_its_arguments(tmp_path):
    predictor = Predictor(copy.deepcopy(MetaNIR(INDUCTIVE.schema, 8, heads=2)), INDUCTIVE)
    stored = torch.load(predictor.save(tmp_path), weights_only=True)["settings"]["model"]
    assert [stored[key] for key in ("_target_", "dim", "heads", "feed_forward")] == ["MetaNIR", 8, 2, 128]
    assert kgframework.load(tmp_path).predict("works_in", "Curie", "?") == predictor.predict("works_in", "Curie", "?")


class Trivial(Model):
    def __init__(self, schema):
        super().__init__(Lookup(schema, entity=1))

    def scores(self, tables, queries, candidates=None):
        return candidates[None].float()

    def answer_scores(self, tables, queries, answers):
        return answers.float()


class Made(TorchFunctionMode):
    """Counts the elements of the new tensors that torch returns."""

    elements = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        parts = result if isinstance(result, tuple) else [result]
        self.elements += sum(part.numel() for part in parts if isinstance(part, torch.Tensor))
        return result


def test_a_question_costs_the_same_on_a_larger_graph(monkeypatch):
    def work(entities):
        dataset = toy_dataset(entities=entities, sizes=(2 * entities, 50, 50))
        predictor, name = Predictor(Trivial(dataset.schema), dataset), f"e{dataset.train.facts.entity[0]}"

        def ask():
            predictor.predict_many([["r0", name, name], ["?", name, name]])
            predictor.predict("r0", name, "?", candidates=["e1", "e2"], hide_known=True)

        ask()
        with monkeypatch.context() as patch, Made() as made:
            names = predictor.graph.vocabulary.entities
            patch.setattr(names, "_names", {1: "e1", 2: "e2"})  # so that names can be looked up, but not walked
            patch.setattr(names, "ids", ChainMap(names.ids))
            patch.setattr(ChainMap, "__iter__", None)
            ask()
        return made.elements

    assert work(3000) < 1.1 * work(300)


@pytest.mark.parametrize("name", ["hysae_e", "stare", "metanir-inductive", "ingram-inductive", "witness"])
def test_threads_get_the_answers_of_one_thread(name, monkeypatch):
    predictor, encodings = kgframework.load(SAMPLES / "format1" / f"{name}.pt"), []
    encode = predictor.model.encode
    monkeypatch.setattr(predictor.model, "encode", lambda graph: encodings.append(graph) or encode(graph))
    asked = STORED_SCORES[name] * 8
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda pair: predictor.predict(*pair[0], top=100), asked))
    for answers, (_, expected) in zip(results, asked, strict=True):
        assert {answer.entity: answer.score for answer in answers} == pytest.approx(expected, rel=1e-4, abs=1e-4)
    assert len(encodings) == 1


def test_results_are_plain_values_and_become_frames(capsys):
    pytest.importorskip("pandas")
    predictor, question = kgframework.load(SAMPLES / "run"), ["award", "Curie", "?", "1903"]
    answers = predictor.predict(*question)
    assert answers == json.loads(json.dumps(answers)) == copy.deepcopy(answers)
    assert answers.to_frame().to_dict("records") == [{"rank": n, **answer} for n, answer in enumerate(answers, 1)]
    assert not hasattr(answers[0], "evidence")
    many = predictor.predict_many([question] * 2, top=2).to_frame()
    assert many[["number", "rank"]].to_numpy().tolist() == [[1, 1], [1, 2], [2, 1], [2, 2]]
    assert set(many.question) == {"award(Curie, ?, 1903)"}
    metrics = predictor.evaluate()
    assert metrics == printed(capsys, "evaluate", SAMPLES / "run")
    assert metrics.to_frame().set_index("part").mrr["test"] == pytest.approx((1 / metrics.ranks()["rank"]).mean())
    vectors = predictor.vectors()["entities"]
    assert vectors.to_frame().x1.tolist() == vectors.values[:, 1].tolist()


def test_a_frame_says_that_it_needs_pandas(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(UserError, match="pip install pandas"):
        Predictor(Reader(FIXED.schema), FIXED).predict("likes", "a", "?").to_frame()


@pytest.mark.parametrize(("typed", "meant"), [("topk", "top"), ("top_k", "top"), ("hideknown", "hide_known")])
def test_a_misspelt_option_is_not_taken_for_a_role(typed, meant):
    with pytest.raises(UserError, match=f"Did you mean '{meant}'"):
        Predictor(Reader(FIXED.schema), FIXED).predict("likes", "a", "?", **{typed: 3})


def test_the_package_lists_its_public_names():
    assert {"load", "train", "Predictor", "KnowledgeGraph"} <= set(dir(kgframework))
    assert all(getattr(kgframework, name) for name in dir(kgframework))
