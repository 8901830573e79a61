"""`refit=true`: choices come from valid, and the tested model is trained on train and valid."""

from dataclasses import replace

import pytest
import torch
from forks import METANIR, TINY, on_ranks, refusal, result_of
from lightning import Callback
from toys import to_rows, toy_dataset, toy_settings

import kgframework
from kgframework.facts import Facts, Split
from kgframework.runner.config import compose
from kgframework.runner.run import run
from kgframework.training.refit import with_valid

RAM = ["model=ram", "model.dim=4", "trainer.max_epochs=6", "recipe.lr=0.1"]
WITNESS = [
    "model=witness",
    "model.dim=4",
    "model.embeddings=1",
    "model.folds=2",
    "model.cases=200",
    "trainer.max_epochs=4",
]


def joined():
    """The toy data as if valid had always been part of train."""
    toy = toy_dataset()
    graph = replace(toy.train, facts=Facts.cat([toy.train.facts, toy.valid.facts]))
    return replace(toy, train=graph, valid=Split(graph, toy.valid.facts), test=Split(graph, toy.test.facts))


def test_the_tested_model_is_that_of_train_and_valid_at_the_chosen_epoch(tmp_path):
    class Keep(Callback):
        def on_train_epoch_end(self, trainer, module):
            weights.append({name: value.clone() for name, value in module.model.state_dict().items()})

    plain = run(toy_settings(*RAM), tmp_path / "plain")
    refit, weights = run(toy_settings(*RAM, "refit=true", "callbacks=early_stopping"), tmp_path / "refit"), []
    assert (refit["valid"], refit["best_epoch"]) == (plain["valid"], plain["best_epoch"]) and plain["best_epoch"] < 6
    whole = toy_settings(*RAM, "recipe.patience=null") | {"dataset": {"_target_": "test_refit.joined"}}
    run(whole, tmp_path / "joined", objects=[Keep()])
    saved, expected = kgframework.load(tmp_path / "refit"), weights[plain["best_epoch"] - 1]
    assert all(torch.equal(value, expected[name]) for name, value in saved.model.state_dict().items())
    assert refit["refit"] and refit["protocol"] != plain["protocol"] and refit["checksum"] == plain["checksum"]
    again = saved.evaluate()
    assert (again["protocol"], again["test"]["mrr"]) == (refit["protocol"], refit["test"]["mrr"])
    assert (
        len(saved.graph.facts) == 75
        and len((tmp_path / "refit/metrics.csv").read_text().split()) == 1 + refit["epochs"]
    )


def test_no_test_fact_is_trained_on():
    toy = toy_dataset()
    leaky = replace(toy.valid, facts=Facts.cat([toy.test.facts[:3], toy.valid.facts, toy.train.facts[:2]]))
    assert to_rows(with_valid(replace(toy, valid=leaky)).train.facts) == to_rows(joined().train.facts)


def test_an_ensemble_keeps_its_choice_and_a_stopped_refit_goes_on_exactly(tmp_path):
    class Crash(Callback):
        def on_train_end(self, trainer, module):
            if module.data.dataset.refit:
                raise InterruptedError

    def model_of(folder):
        return kgframework.load(tmp_path / folder).model.state_dict()

    settings = compose([*TINY, *WITNESS, "refit=true", "test=false"])
    run(settings | {"refit": False}, tmp_path / "plain")
    run(settings, tmp_path / "whole")
    with pytest.raises(InterruptedError):
        run(settings, tmp_path / "stopped", objects=[Crash()])
    run(settings, tmp_path / "stopped")
    plain, whole, stopped = map(model_of, ["plain", "whole", "stopped"])
    assert whole["trust"] == plain["trust"] > 0
    assert all(torch.equal(whole[name], stopped[name]) for name in whole)


def test_two_processes_refit(tmp_path):
    assert on_ranks(2, run, toy_settings(*RAM, "refit=true", "trainer.strategy=ddp"), tmp_path) == [0, 0]
    assert result_of(tmp_path)["test"]["mrr"] == kgframework.load(tmp_path).evaluate()["test"]["mrr"]


def test_inductive_data_is_refused(tmp_path):
    assert "one fixed graph" in refusal(*METANIR, "refit=true", f"out={tmp_path}")
