"""The fast kernels give what torch's plain ones give."""

from functools import partial

import pytest
import torch
from torch import nn
from torch._inductor import config as inductor
from torch.testing import assert_close
from toys import toy_dataset

from kgframework import kernels
from kgframework.evaluation.entities import rank_entities
from kgframework.evaluation.ranks import filtered_rank
from kgframework.index import KnownAnswers
from kgframework.keys import query_keys
from kgframework.models.baselines.nalp import NaLP
from kgframework.models.blocks import pairs
from kgframework.models.presets import preset
from kgframework.runner.checks import build


def with_gradients(output, inputs):
    return output, *torch.autograd.grad(output.sin().sum(), inputs)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch was built without oneDNN")
@pytest.mark.parametrize("columns", [slice(None), slice(None, None, 2)])
def test_the_product_by_onednn_has_the_same_value_and_gradients(monkeypatch, columns):
    monkeypatch.setattr(kernels, "SMALL", 0)
    monkeypatch.setattr(kernels, "_prefers_onednn", lambda: True)
    torch.manual_seed(0)
    x, weight, bias = (torch.randn(shape, requires_grad=True) for shape in [(3, 5, 8), (7, 8), (7,)])
    factors = x[..., columns], weight[:, columns], bias
    ours = kernels.linear(*factors)
    assert "OneDNN" in ours.grad_fn.name()
    assert_close(with_gradients(ours, factors), with_gradients(nn.functional.linear(*factors), factors))


@pytest.mark.parametrize(("kernel", "dilation"), [(1, 1), (2, 1), (3, 3), (6, 1), (4, 3), (5, 4)])
def test_the_convolution_has_the_same_value_and_gradients(kernel, dilation):
    torch.manual_seed(0)
    layer = nn.Conv2d(3, 8, kernel, dilation=dilation, padding=dilation * (kernel - 1) // 2).double()
    image = torch.randn(2, 3, 6, 5, dtype=torch.float64, requires_grad=True)
    inputs = image, *layer.parameters()
    assert_close(with_gradients(kernels.convolve(layer, image), inputs), with_gradients(layer(image), inputs))


@torch.no_grad()
def plain_and_compiled(model, dataset, monkeypatch):
    facts, tables = dataset.train.facts, model.eval().encode(dataset.train)
    scores = partial(model.scores, tables, facts.queries(torch.arange(facts.slots))[0])
    plain = scores()
    monkeypatch.setattr(pairs, "FUSED_PAIRS", 0)
    monkeypatch.setattr(kernels, "_compile_errors", [])
    torch.compiler.reset()
    return plain, scores()


@pytest.mark.parametrize("name", ["hyconve", "enhance", "tnalp_plus", "hinge", "shrinke", "maker"])
def test_the_code_that_is_compiled_gives_the_same_scores(name, monkeypatch):
    """It is traced, but the C++ compiler is spared, which would take seconds for each model."""
    traced, compile = [], torch.compile
    monkeypatch.setattr(torch, "compile", lambda f, **_: compile(f, backend=lambda graph, _: traced.append(1) or graph))
    dataset = toy_dataset(arities=(3, 3, 3))
    assert_close(*plain_and_compiled(build(preset(name), dataset.schema), dataset, monkeypatch))
    assert traced and not kernels._compile_errors


def test_ranking_goes_on_quietly_without_a_compiler(monkeypatch, capfd, tmp_path):
    dataset = toy_dataset()
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    with inductor.patch({"cpp.cxx": ("no-such-compiler",)}):
        assert_close(*plain_and_compiled(NaLP(dataset.schema), dataset, monkeypatch))
    assert len(kernels._compile_errors) == 1 and not capfd.readouterr().err


@torch.no_grad()
def test_a_query_with_several_answers_is_scored_once_and_ranked_for_each(monkeypatch):
    dataset = toy_dataset(entities=6, arities=(2, 3), sizes=(8, 2, 30))
    model, facts, known, rows = NaLP(dataset.schema).eval(), dataset.test.facts, KnownAnswers.of(dataset.known), []
    tables, scores = model.encode(dataset.train), model.scores
    one_by_one = []
    for slot in torch.arange(facts.slots).split(1):
        [query], _ = facts.queries(slot)
        one_by_one.append(filtered_rank(scores(tables, [query]), facts.entity[slot], known.answers(query_keys(query))))
    monkeypatch.setattr(model, "scores", lambda _, queries: rows.extend(map(len, queries)) or scores(tables, queries))
    assert_close(rank_entities(model, dataset.test, known), torch.cat(one_by_one))
    assert sum(rows) < facts.slots
