"""What every model must do. A file in conf/model/ joins these tests by being there."""

import inspect
import math
import os
from dataclasses import replace
from functools import cache, partial
from pkgutil import resolve_name

import hydra
import pytest
import torch
from forks import on_ranks
from omegaconf import OmegaConf
from torch._subclasses import FakeTensorMode
from toys import to_rows, toy_dataset, toy_settings

import kgframework
from kgframework.data.batches import Batches
from kgframework.evaluation.entities import rank_entities
from kgframework.facts import Schema, Split
from kgframework.index import KnownAnswers
from kgframework.inference.saved import save
from kgframework.models.base import Ensemble, Model, members
from kgframework.models.blocks.pairs import PairModel
from kgframework.models.frequency import Frequency
from kgframework.models.presets import preset, preset_of
from kgframework.models.witness import Witness
from kgframework.recipe import Recipe
from kgframework.runner.checks import build
from kgframework.runner.config import CONF
from kgframework.runner.run import run
from kgframework.training.softmax import full_softmax

MODELS = sorted(path.stem for path in (CONF / "model").glob("*.yaml"))
PAPERS = sorted(path.stem for path in (CONF / "per_model/paper").glob("*.yaml"))
# The other models score all candidates in one product, and never read `chunk_floats`.
CHUNKED = [n for n in MODELS if resolve_name(preset(n)["_target_"]).scores in (Model.scores, PairModel.scores)]
ONE_ARITY = {"getd", "n_tucker"}

# A model's whole-number settings are cut down to these, and then those of its line in SMALL apply.
LIMITS = {"dim": 32, "hidden": 32, "feed_forward": 32, "layers": 1, "graph_layers": 1, "filters": 8, "rank": 8}
SMALL = {
    **{name: {"dim": 36} for name in MODELS if name.startswith("hysae")},
    "n_tucker": {"dim": 12},
    "witness": {"embeddings": 1, "folds": 8, "rehearsals": 1, "judge_epochs": 1},
}


@cache
def small(name, recipe="fast"):
    """Settings for a small `name` on a toy graph."""
    arities = (3, 3, 3) if name in ONE_ARITY else (2, 2, 3, 4)
    settings = toy_settings(f"model={name}", f"recipe={recipe}", arities=arities, sizes=(24, 4, 4))
    model = settings["model"]
    model |= {key: min(model[key], limit) for key, limit in LIMITS.items() if type(model.get(key)) is int}
    model |= SMALL.get(name, {})
    settings["trainer"]["max_epochs"] = 2
    return settings


def training_mrr(model, graph):
    return rank_entities(model, Split(graph, graph.facts), KnownAnswers.of(graph.facts)).reciprocal().mean().item()


@cache
def overfitted(name):
    """A model that has been trained on all its facts at once until it knows them, its settings, and its dataset."""
    torch.manual_seed(0)
    settings = small(name)
    dataset, recipe = build(settings["dataset"]), replace(Recipe(**settings["recipe"]), smoothing=0)
    model = build({key: 0.0 if "dropout" in key else value for key, value in settings["model"].items()}, dataset.schema)
    graph, steps = dataset.train, 400
    if weights := [weight for weight in model.parameters() if weight.requires_grad]:
        optimizer = torch.optim.Adam(weights, lr=max(recipe.lr, 0.01), fused=True)
        (batch,) = Batches(graph, "queries", 1000, False, seed=0).epoch(0)
        for step in range(steps):
            model.start_epoch(graph, step, steps)
            optimizer.zero_grad()
            for part in members(model.train()):
                part.loss(part.encode(graph), batch, partial(full_softmax, part, recipe=recipe)).backward()
            optimizer.step()
            if step % 10 == 9 and all(training_mrr(part, graph) > 0.9 for part in members(model)):
                break
    if isinstance(model, Ensemble):
        model.eval().finish(graph, lambda: training_mrr(model, graph))
    return model.eval(), settings, dataset


def all_scores(model, dataset):
    facts = dataset.test.facts
    queries, slots = facts.queries(torch.arange(facts.slots))
    tables = model.encode(dataset.test.graph)
    return tables, queries, slots, model.scores(tables, queries)


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "frequency"])
def test_overfits_a_toy_graph(name):
    model, _, dataset = overfitted(name)
    assert training_mrr(model, dataset.train) > 0.85 > 0.6 > training_mrr(Frequency(dataset.schema), dataset.train)


@pytest.mark.parametrize("name", MODELS)
def test_scores_of_all_entities_equal_those_of_single_facts(name):
    model, _, dataset = overfitted(name)
    with torch.no_grad():
        tables, queries, _, scores = all_scores(model, dataset)
        answers = torch.rand_like(scores).argsort(1)
        assert scores.std(1).min() > 0
        assert_close(model.answer_scores(tables, queries, answers), scores.gather(1, answers))
        assert_close(model.scores(tables, queries, answers[0, :5]), scores[:, answers[0, :5]])
        if type(model).score is not Model.score:  # the formula on whole facts, with no shortcut
            whole = [
                Model.score_each(model, block, tables.entity.expand(len(block), -1, -1))
                for block in tables.embed(queries)
            ]
            assert_close(torch.cat(whole) + (0 if tables.bias is None else tables.bias.T), scores)


@pytest.mark.parametrize("name", MODELS)
def test_a_query_scores_the_same_alone(name):
    model, _, dataset = overfitted(name)
    with torch.no_grad():
        tables, queries, _, scores = all_scores(model, dataset)
        alone = [model.scores(tables, [query[row : row + 1]]) for query in queries for row in range(len(query))]
        assert_close(torch.cat(alone), scores)


@pytest.mark.parametrize("name", CHUNKED)
def test_chunks_of_candidates_change_nothing(name, monkeypatch):
    model, _, dataset = overfitted(name)
    split, sizes = torch.Tensor.split, []

    def record(tensor, size, dim=0):
        sizes.extend([size] * (tensor is tables.entity))
        return split(tensor, size, dim)

    with torch.no_grad():
        tables, queries, _, scores = all_scores(model, dataset)
        monkeypatch.setattr(model, "chunk_floats", 1)
        monkeypatch.setattr(torch.Tensor, "split", record)
        assert_close(model.scores(tables, queries), scores)
    assert set(sizes) == {1}


@pytest.mark.parametrize("name", MODELS)
def test_chunks_of_queries_change_no_rank_or_score(name, monkeypatch):
    model, _, dataset = overfitted(name)
    known, scores, sizes = KnownAnswers.of(dataset.known), model.scores, []
    with torch.no_grad():
        tables, queries, _, whole = all_scores(model, dataset)
        ranks = rank_entities(model, dataset.test, known)
        monkeypatch.setattr(model, "queries_per_chunk", lambda tables: 2)
        if name in ("metanir", "witness"):  # only these cut the queries that they are given into chunks
            answers = torch.rand_like(whole).argsort(1)
            assert_close(model.answer_scores(tables, queries, answers), whole.gather(1, answers))
        monkeypatch.setattr(model, "scores", lambda t, blocks: sizes.append(sum(map(len, blocks))) or scores(t, blocks))
        assert torch.equal(rank_entities(model, dataset.test, known), ranks)
    assert max(sizes) == 2 and len(sizes) > 1


@pytest.mark.parametrize("name", MODELS)
def test_a_class_has_the_defaults_of_its_file(name):
    with hydra.initialize_config_dir(str(CONF / "model"), version_base="1.3"):
        composed = OmegaConf.to_container(hydra.compose(name))
    assert preset(name) == composed
    kind = resolve_name(composed["_target_"])
    if preset_of(kind) != name:
        assert name in ("hysae_i", "hysae_2d", "metanir_walks")
        return
    schema, weights = Schema(4, 2, 4, (2,)), []
    for make in (kind, partial(build, composed)):
        torch.manual_seed(0)
        weights.append(make(schema).state_dict())
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    shown = {key: p.default for key, p in inspect.signature(kind).parameters.items() if key in composed}
    assert shown == {key: composed[key] for key in shown}


def test_a_class_trains_as_its_name_does(monkeypatch, tmp_path):
    monkeypatch.setattr("kgframework.runner.api.launch", lambda *_: {})
    by_class, by_name = (kgframework.train(model=model, out=tmp_path).settings for model in (Witness, "witness"))
    assert by_class == by_name


@pytest.mark.parametrize("hide", [True, False])
def test_an_outside_encoder_never_reads_the_answers_of_a_step_unless_it_asks(hide):
    class Outside(Model):
        def __init__(self, schema):
            super().__init__(torch.nn.Identity())  # its "tables" are the graph that it reads

    dataset = toy_dataset()
    model, batch = Outside(dataset.schema), next(Batches(dataset.train, "slots", 8, False, seed=0).epoch(0))
    if not hide:
        model.hide_answers = False
    read, asked = (
        to_rows(model.encode_step(batch).facts),
        to_rows(batch.graph.facts[batch.graph.facts.fact[batch.slots]]),
    )
    assert len(read) > 30 and all((fact in read) != hide for fact in asked)


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_predicts_with_the_same_scores(name, tmp_path):
    model, settings, dataset = overfitted(name)
    save(tmp_path / "model.pt", model, dataset, settings)
    with torch.no_grad():
        _, queries, _, scores = all_scores(model, dataset)
    query, names = queries[-1], dataset.vocabulary
    question = [names.entities[entity] if entity >= 0 else "?" for entity in query.entity[-1].tolist()]
    answers = kgframework.load(tmp_path).predict(names.relations[query.relation[-1]], *question, top=100)
    predicted = {answer["entity"]: answer["score"] for answer in answers}
    assert_close(torch.tensor([predicted[entity] for entity in names.entities]), scores[-1])


@pytest.mark.parametrize("name", ["hysae_e", "hysae_i", "hysae_2d", "hsimple", "hype", "poskhg", "ram"])
def test_a_step_never_waits_for_the_device(name):
    settings = small(name)
    dataset, recipe = build(settings["dataset"]), Recipe(**settings["recipe"])
    schema, steps = dataset.schema, Batches(dataset.train, recipe.examples, 16, False, seed=0).epoch(0)
    next(steps)  # the epoch's sizes come to the host here
    with FakeTensorMode(allow_non_fake_inputs=True):  # these tensors hold no values, so reading one is an error
        model, batch = build(settings["model"], schema), next(steps)
        model.loss(model.encode_step(batch), batch, partial(full_softmax, model, recipe=recipe)).backward()
    assert model.encoder.entity.grad.shape == model.encoder.entity.shape


@pytest.mark.parametrize("name", PAPERS)
def test_the_paper_recipe_trains(name, tmp_path):
    result = run(small(name, "paper") | {"test": False}, tmp_path)
    first, second = (epoch["train/loss"] for epoch in result["history"])
    assert math.isfinite(second) and first != second


@pytest.fixture(scope="module")
def after_ddp(tmp_path_factory):
    """A folder with each model's weights on each of two processes. One pair trains them all."""
    folder, settings = tmp_path_factory.mktemp("ddp"), {name: small(name) for name in MODELS}
    trainer = toy_settings("trainer=ddp", "trainer.accelerator=cpu", "trainer.max_epochs=2")["trainer"]

    def train_all():
        from kgframework.runner import run as running

        fit = running.fit

        def fit_and_keep(module, *arguments):
            start = {key: value.clone() for key, value in module.model.state_dict().items()}
            progress = fit(module, *arguments)
            torch.save((start, module.model.state_dict()), folder / f"{name}{os.environ['RANK']}.pt")
            return progress

        running.fit = fit_and_keep
        for name in MODELS:
            run(settings[name] | {"trainer": trainer, "test": False}, folder / name)

    on_ranks(2, train_all)
    return folder


@pytest.mark.parametrize("name", MODELS)
def test_two_processes_train_to_equal_weights(name, after_ddp):
    (start, first), (_, second) = (torch.load(after_ddp / f"{name}{rank}.pt") for rank in (0, 1))
    assert all(torch.equal(first[key], second[key]) for key in first)
    assert not start or any(not torch.equal(first[key], start[key]) for key in first)
    assert (after_ddp / name / "result.json").exists()
