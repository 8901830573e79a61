"""The fast HySAE against the paper's equations, written one query at a time with a 3-D convolution."""

import pytest
import torch
from torch.nn import functional as F
from toys import toy_dataset

from kgframework.errors import UserError
from kgframework.models.blocks.layers import Dropout, ScalarNorm
from kgframework.models.hysae import HySAE

DATA = toy_dataset(arities=(2, 3, 5))
HEIGHT, WIDTH = 6, 8


def paper_scores(model, relation, entities, hidden, scales, positions, cube):
    table, arity, norm = model.encoder, len(entities), model.norm

    def with_role(vectors, slot):  # equation 2
        return vectors + model.position[slot] if positions else vectors

    vectors = [table.relation[relation]]
    vectors += [with_role(table.entity[entity], slot) for slot, entity in enumerate(entities) if slot != hidden]
    planes = [vector.view(HEIGHT, WIDTH) for vector in vectors]  # equation 3
    stack = torch.stack(planes, dim=2) if cube else torch.cat(planes)[..., None]  # equation 4
    stack = (stack - norm.running_mean) / (norm.running_var + norm.eps).sqrt() * norm.weight + norm.bias

    fusion, mixed = model.fusion if cube else model.fusion[str(arity)], 0
    for scale, widen, (kernel, dilation, weight) in zip(model.scales, fusion.widen, scales, strict=True):
        layer, padding = scale.convolutions[str(arity)], dilation * (kernel - 1) // 2
        filters = layer.weight.permute(0, 2, 3, 1)[:, None]  # 8 filters of k × k × n
        maps = F.conv3d(
            stack[None], filters, layer.bias, padding=(padding, padding, 0), dilation=(dilation, dilation, 1)
        )
        pooled = F.max_pool3d(maps.permute(3, 0, 1, 2), (4, 1, 1))  # equation 10
        mixed = mixed + weight * widen(pooled.flatten())  # equation 9
    return with_role(table.entity, hidden) @ fusion.output(mixed) + table.bias[:, 0]  # equations 11 and 12


@pytest.mark.parametrize(
    ("scales", "positions", "cube"),
    [
        ([(1, 2, 1.0)], True, True),
        ([(4, 3, 1.0)], True, True),
        ([(2, 1, 0.9), (5, 5, 0.1)], True, True),
        ([(1, 1, 0.2), (3, 2, 0.3), (2, 3, 0.5)], True, True),
        ([(3, 1, 0.4), (3, 3, 0.6)], False, True),
        ([(2, 3, 1.0)], True, False),
        ([(1, 1, 1.0)], True, False),
    ],
)
def test_outputs_and_gradients_match_the_paper(scales, positions, cube):
    model = (
        HySAE(DATA.schema, HEIGHT * WIDTH, *zip(*scales, strict=True), positions=positions, cube=cube).double().eval()
    )
    for tensor in (model.encoder.bias, model.norm.bias, model.norm.running_mean):
        tensor.data.normal_()
    queries, slots = DATA.test.facts.queries(torch.arange(DATA.test.facts.slots))
    answers = DATA.test.facts.entity[slots]

    fast = model.scores(model.encode(DATA.train), queries)
    rows = [row for q in queries for row in zip(q.relation, q.entity, q.hidden_slot, strict=True)]
    naive = torch.stack([paper_scores(model, *row, scales, positions, cube) for row in rows])

    torch.testing.assert_close(fast.log_softmax(1), naive.log_softmax(1))
    parameters = [p for p in model.parameters() if p.requires_grad]
    gradients = [torch.autograd.grad(F.cross_entropy(scores, answers), parameters) for scores in (fast, naive)]
    torch.testing.assert_close(*gradients)


@torch.no_grad()
def test_scores_can_be_asked_under_autocast_and_of_no_candidates():
    model = HySAE(DATA.schema, 16).eval()
    tables, (queries, slots) = model.encode(DATA.train), DATA.test.facts.queries(torch.arange(5))
    with torch.autocast("cpu", torch.bfloat16):
        rough = model.scores(tables, queries)
    torch.testing.assert_close(rough.float(), model.scores(tables, queries), atol=0.05, rtol=0.05)
    assert model.scores(tables, queries, slots[:0]).shape == (5, 0)


def test_a_scale_of_weight_zero_is_left_out():
    ablated = HySAE(DATA.schema, 16, kernels=(1, 3), dilations=(1, 2), weights=(0, 1))
    single = HySAE(DATA.schema, 16, kernels=(3,), dilations=(2,), weights=(1,))
    assert [p.shape for p in ablated.parameters()] == [p.shape for p in single.parameters()]


@pytest.mark.parametrize("settings", [{"dim": 17}, {"kernels": (3,)}, {"weights": (0, 0)}])
def test_impossible_settings_are_refused(settings):
    with pytest.raises(UserError, match=r"model\."):
        HySAE(DATA.schema, **settings)


@pytest.mark.parametrize("p", [0.1, 0.5, 0.9])
def test_dropout_drops_its_share_everywhere_and_keeps_the_mean(p):
    kept = Dropout(p)(torch.ones(50_001, 4))
    assert (kept == 0).float().mean(0).tolist() == pytest.approx([p] * 4, abs=0.01)
    assert kept.max() == pytest.approx(1 / (1 - p))


def test_scalar_norm_is_batch_norm_with_one_channel():
    ours, theirs = ScalarNorm(), torch.nn.BatchNorm1d(1)
    x = (3 * torch.randn(50, 1, 4000) + 1).requires_grad_()
    for training in (True, False):
        outputs = [norm.train(training)(x) for norm in (ours, theirs)]
        torch.testing.assert_close(*outputs, atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(*(torch.autograd.grad(y.sin().sum(), x) for y in outputs), atol=1e-4, rtol=1e-4)
