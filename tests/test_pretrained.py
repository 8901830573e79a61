"""The pretrained Witness: its recipe, its estimates, and the run that makes its weights."""

import importlib
import random
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from toys import to_facts, toy_dataset, toy_settings

import kgframework
from kgframework import index
from kgframework.errors import UserError
from kgframework.facts import Graph, Schema
from kgframework.models.witness import Witness, reranker
from kgframework.runner.launch import checked
from kgframework.runner.run import run

ANY_GRAPH = Schema(0, 0, 0, (), inductive=True)


def test_the_pretrained_recipe_fits_nothing_and_its_model_holds_the_weights(tmp_path, monkeypatch):
    settings = toy_settings("model=witness", "recipe=pretrained", "trainer.max_epochs=0")
    result = run(settings | {"dataset": {"_target_": "test_witness.world", "inductive": True}}, tmp_path)
    assert result["test"]["mrr"] > 0.8 and result["epochs"] == 0
    shipped = torch.load(reranker.PRETRAINED)
    torch.save({key: torch.zeros_like(value) for key, value in shipped.items()}, tmp_path / "later.pt")
    monkeypatch.setattr(reranker, "PRETRAINED", tmp_path / "later.pt")  # as if a later release came with others
    torch.testing.assert_close(kgframework.load(tmp_path).model.judge.state_dict(), shipped)


def test_only_witness_has_a_pretrained_recipe():
    with pytest.raises(UserError, match="no pretrained ram"):
        checked(["model=ram", "recipe=pretrained"])


def test_a_reranker_of_another_size_is_fitted_from_the_start():
    assert Witness(ANY_GRAPH).pretrained and not Witness(ANY_GRAPH, judge_dim=8).pretrained
    with pytest.raises(UserError, match="fits nothing"):
        Witness(ANY_GRAPH, judge_dim=8, cases=0)


def test_a_death_is_estimated_from_the_birth_with_an_interval_that_holds_most():
    draw, people = random.Random(0), range(600)
    born = [draw.uniform(1500, 1900) for _ in people]
    died = [year + draw.gauss(70, 5) for year in born]
    values = torch.tensor([torch.nan] * 600 + born + died, dtype=torch.float64)
    births = [(0, [(0, person), (1, 600 + person)]) for person in people]
    deaths = [(1, [(2, person), (3, 1200 + person)]) for person in people]
    model, held = Witness(ANY_GRAPH, cases=0), to_facts(deaths[300:])
    tables = model.encode(Graph(to_facts(births + deaths[:300]), 1800, 2, 4, values=values))
    estimate, low, high = model.estimates(tables, [held.query(held.start + 1, 2)]).T
    assert (estimate - values[900:1200] - 70).abs().max() < 1.5
    assert 0.72 < ((low <= values[1500:]) & (values[1500:] <= high)).float().mean() < 0.88
    assert model.estimates(tables, [held.query(held.start, 2)]).isnan().all()  # a person is no number


def test_whom_someone_meets_follows_from_whom_they_met_around_that_day():
    days = [(actor, day) for actor in range(6) for day in range(200)]
    rows = [(0, [(0, 200 + actor), (1, 210 + (7 * actor + day // 10) % 40), (2, day)]) for actor, day in days]
    random.Random(0).shuffle(rows)
    values = torch.cat([torch.arange(200.0), torch.full((50,), torch.nan)]).double()
    model, held = Witness(ANY_GRAPH, cases=0), to_facts(rows[:100])
    graph, query = Graph(to_facts(rows[100:600]), 250, 1, 3), held.query(held.start + 1, 3)
    timeless, timed = (
        (model.scores(model.encode(one), [query]).argmax(1) == held.entity[held.start + 1]).float().mean()
        for one in (graph, replace(graph, values=values))
    )
    assert timed > 0.7 > 0.55 > timeless


def test_too_many_pairs_of_entities_are_refused_before_they_are_indexed(monkeypatch):
    monkeypatch.setattr(index, "MAX_LINKS", 100)
    with pytest.raises(UserError, match="pairs of entities"):
        _ = toy_dataset().train.index.links


def test_pretraining_runs_and_writes_weights_that_fit(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "experiments" / "pretraining")
    pretraining, sources = importlib.import_module("pretrain"), importlib.import_module("sources")
    few = {name: sources.Source(150, 150) for name in ("stars", "rules", "tables")}
    logged = pretraining.pretrain(tmp_path, tmp_path / "weights.pt", 2, few, validation=[])
    monkeypatch.setattr(reranker, "PRETRAINED", tmp_path / "weights.pt")
    model = Witness(ANY_GRAPH, cases=0)
    assert 0 < logged["train/loss"] < 10 and model.judge.verdict.weight.any() and model.judge.spread.isfinite().all()


@pytest.mark.parametrize(("mrrs", "kept"), [([0.5, 0.4], 1.0), ([0.5, 0.6, 0.55], 0.65), ([0.5, 0.6, 0.7, 0.8], 0.15)])
def test_validation_chooses_how_much_of_the_fit_is_kept(mrrs, kept):
    model, shipped = Witness(ANY_GRAPH), torch.load(reranker.PRETRAINED)["own.bias"]
    model.judge.own.bias += 1
    model.judge.tuned.fill_(True)
    model.finish(toy_dataset().train, iter(mrrs).__next__)
    torch.testing.assert_close(model.judge.own.bias, shipped + kept)
