"""The fused and the sampled softmax, and the row-sparse optimiser, against torch's own."""

from dataclasses import replace

import pytest
import torch
from torch.nn import functional as F
from toys import toy_dataset, toy_settings

from kgframework.data.batches import Batches
from kgframework.models.base import Model
from kgframework.models.hysae import HySAE
from kgframework.recipe import Recipe
from kgframework.training.optimizers import RowAdam, rate_factor
from kgframework.training.softmax import full_softmax, sampled_softmax

RECIPE = Recipe(**toy_settings()["recipe"])


class Unfused(Model):
    """The same scores, without the promise that they are a product."""

    def __init__(self, inner):
        super().__init__(inner.encoder)
        self.scores = inner.scores


def gradients(loss, model):
    parameters = [p for p in model.parameters() if p.requires_grad]
    return [g.to_dense() for g in torch.autograd.grad(loss, parameters, materialize_grads=True)]


def setting(**dataset):
    data = toy_dataset(**dataset)
    model = HySAE(data.schema, dim=16).eval()
    model.encoder.bias.data.normal_()
    return model, next(Batches(data.train, "queries", 32, False, 0).epoch(0))


@pytest.mark.parametrize("smoothing", [0.0, 0.3])
@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize("loss", [full_softmax, sampled_softmax])
def test_loss_and_gradients_match_cross_entropy(loss, fused, smoothing):
    model, batch = setting()
    assert len(batch.answer) > batch.size, "some query should have several answers"
    logits = model.scores(model.encode(batch.graph), batch.queries)
    expected = F.cross_entropy(logits[batch.answer_row], batch.answer, label_smoothing=smoothing)

    model.encoder.sparse = True  # and 4,096 draws from 12 entities leave none out of the sample
    found = loss(
        model if fused else Unfused(model), model.encode(batch.graph), batch, replace(RECIPE, smoothing=smoothing)
    )
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(gradients(found, model), gradients(expected, model))


@pytest.mark.parametrize("fused", [True, False])
def test_a_small_sample_estimates_the_full_loss(fused):
    model, batch = setting(entities=3000, sizes=(3000, 1, 1))
    tables, recipe = model.encode(batch.graph), replace(RECIPE, negatives=200)
    estimates = [sampled_softmax(model if fused else Unfused(model), tables, batch, recipe).item() for _ in range(20)]
    assert sum(estimates) / 20 == pytest.approx(full_softmax(model, tables, batch, recipe).item(), abs=0.1)


def test_row_updates_move_a_table_as_dense_adam_without_momentum():
    lazy = torch.nn.Parameter(torch.randn(9, 1))
    dense = torch.nn.Parameter(lazy.detach().clone())
    optimizers = (
        RowAdam([{"params": []}, {"params": [lazy]}], 0.1, weight_decay=0),
        torch.optim.Adam([dense], 0.1, betas=(0.0, 0.999)),
    )
    for _ in range(30):
        rows, target = torch.randint(8, (3,)), torch.randn(3, 1)
        for table, optimizer in zip((lazy, dense), optimizers, strict=True):
            optimizer.zero_grad()
            (F.embedding(rows, table, sparse=table is lazy) - target).square().sum().backward()
            optimizer.step()
    torch.testing.assert_close(lazy, dense, atol=1e-4, rtol=1e-4)


def test_schedules():
    cycle = [rate_factor(replace(RECIPE, warmup=0.25), step, 4, 8) for step in range(8)]
    assert cycle == pytest.approx([1 / 2, 1, 1, 5 / 6, 4 / 6, 3 / 6, 2 / 6, 1 / 6])
    falling = replace(RECIPE, schedule="exponential", decay=0.5)
    assert [rate_factor(falling, step, 2, 6) for step in range(6)] == [1, 1, 0.5, 0.5, 0.25, 0.25]
