"""The tuple models against their papers' formulas, written for one fact at a time."""

from functools import reduce
from itertools import product

import pytest
import torch
from toys import to_rows, toy_dataset, toy_settings

from kgframework.errors import UserError
from kgframework.facts import Schema
from kgframework.models.baselines.getd import GETD, NTuckER
from kgframework.models.baselines.hype import HSimplE, HypE
from kgframework.models.baselines.m_transh import MTransH
from kgframework.models.baselines.n_cp import NCP
from kgframework.models.baselines.poskhg import PosKHG
from kgframework.models.baselines.ram import RAM
from kgframework.models.baselines.reale import ReAlE
from kgframework.models.baselines.s2s import S2S
from kgframework.runner.checks import build

MIXED, LARGEST = (2, 3, 3, 4), 4


def times(vectors):
    return reduce(torch.mul, vectors)


def rotated(vector, position):
    shift = position * len(vector) // LARGEST
    return torch.cat([vector[shift:], vector[:shift]])


# Each formula takes the model, a row of the relation table, the entities' vectors and the hidden slot.


def hsimple(model, r, entities, hidden):
    return (r * times(rotated(e, i) for i, e in enumerate(entities))).sum()


def hype(model, r, entities, hidden):
    def factor(i, read):
        e = torch.stack([read, torch.randn_like(read)], dim=1).flatten()  # a stride of 2 skips the odd entries
        filters = model.filters(torch.eye(LARGEST)[i])
        return model.projection(torch.conv1d(e[None], filters[:, None, None], stride=2).flatten())

    def whole(entities):
        return (r * times(factor(i, e) for i, e in enumerate(entities))).sum()

    return whole(entities) - whole([e * (i != hidden) for i, e in enumerate(entities)])  # less the row's constant


def n_cp(model, r, entities, hidden):
    return (r * times(e.chunk(LARGEST)[i] for i, e in enumerate(entities))).sum()


def ram(model, r, entities, hidden):
    n, logits, score = len(entities), model.patterns.of(len(entities)).logits, 0
    for a in range(n):
        alpha = r.chunk(LARGEST)[a].softmax(0)
        role = sum(weight * vector for weight, vector in zip(alpha, model.basis, strict=True))
        pattern = sum(weight * q.exp() / q.exp().sum() for weight, q in zip(alpha, logits, strict=True))
        mixed = (sum(pattern[i, j] * part for j, part in enumerate(e.chunk(2))) for i, e in enumerate(entities))
        score += (role * times(mixed)).sum()
    return score * (n**n if model.balanced else 1)


def poskhg(model, r, entities, hidden):
    return ram(model, r, [e if i == hidden else rotated(e, i) for i, e in enumerate(entities)], hidden)


def m_transh(model, r, entities, hidden):
    w, b, a = r[:6] / r[:6].norm(), r[6:12], r[12 : 12 + len(entities)]
    if model.constrained:
        b, a = b / b.norm(), a / a.norm()
    distance = (b + sum(a[i] * (e - (w @ e) * w) for i, e in enumerate(entities))).norm()
    return -(distance**2) if model.squared else -distance


def reale(model, r, entities, hidden):
    beta, rho = r[:3], r[3:].view(LARGEST, 2, 3)
    terms = [[rho[i, k, j] * e[j + 3 * k].sigmoid() for i, e in enumerate(entities) for k in (0, 1)] for j in range(3)]
    return sum((beta[j] + sum(terms[j])).sigmoid() for j in range(3))


def in_frame(core_of):
    """The formula of a model whose dense core, with a mode for the relation and each slot, is `core_of(model, n)`."""

    def normalised(norm, x):
        return (x - norm.running_mean) / (norm.running_var + norm.eps).sqrt() * norm.weight + norm.bias

    def formula(model, r, entities, hidden):
        z = core_of(model, len(entities)).movedim(hidden + 1, -1)
        visible = [normalised(model.entity_norm, e) for i, e in enumerate(entities) if i != hidden]
        for vector in [normalised(model.relation_norm, r), *visible]:
            z = torch.tensordot(vector, z, dims=1)
        return normalised(model.output_norm, z) @ entities[hidden]

    return formula


def ring_core(model, n):
    indices = product(range(3), repeat=n + 1)
    traces = [reduce(torch.mm, (model.ring[j, a] for j, a in enumerate(index))).trace() for index in indices]
    return torch.stack(traces).view([3] * (n + 1))


def block_core(model, n):
    core = torch.zeros([6] * (n + 1))
    for blocks, sign in zip(product(range(min(n, 3)), repeat=n + 1), model.cores()[n].tolist(), strict=True):
        for entry in range(2):
            core[tuple(2 * block + entry for block in blocks)] = sign
    return core


CASES = {
    "hsimple": (HSimplE, {"dim": 10}, MIXED, hsimple),
    "hype": (HypE, {"dim": 6, "filters": 3}, MIXED, hype),
    "n_cp": (NCP, {"dim": 3}, MIXED, n_cp),
    "ram": (RAM, {"dim": 5, "bases": 3}, MIXED, ram),
    "ram balanced": (RAM, {"dim": 5, "bases": 3, "balanced": True}, MIXED, ram),
    "poskhg": (PosKHG, {"dim": 5, "bases": 3}, MIXED, poskhg),
    "m_transh": (MTransH, {"dim": 6}, MIXED, m_transh),
    "m_transh free": (MTransH, {"dim": 6, "constrained": False, "squared": False}, MIXED, m_transh),
    "reale": (ReAlE, {"dim": 6}, MIXED, reale),
    "n_tucker 2": (NTuckER, {"dim": 3}, (2, 2), in_frame(lambda model, n: model.core)),
    "n_tucker 3": (NTuckER, {"dim": 3}, (3, 3), in_frame(lambda model, n: model.core)),
    "n_tucker 4": (NTuckER, {"dim": 3}, (4, 4), in_frame(lambda model, n: model.core)),
    "getd": (GETD, {"dim": 3, "rank": 2}, (3, 3), in_frame(ring_core)),
    "s2s": (S2S, {"dim": 6, "blocks": 3}, MIXED, in_frame(block_core)),
}


@pytest.mark.parametrize("name", CASES)
@torch.no_grad()
def test_scores_follow_the_formula(name):
    kind, settings, arities, formula = CASES[name]
    dataset = toy_dataset(entities=5, arities=arities, sizes=(10, 1, 1))
    model, facts = kind(dataset.schema, **settings).eval(), dataset.train.facts
    for key, value in model.state_dict().items():
        if value.is_floating_point():
            value.uniform_(0.5, 2) if key.endswith("running_var") else value.normal_()
    tables, rows = model.encode(dataset.train), to_rows(facts)
    queries, slots = facts.queries(torch.arange(facts.slots))
    candidates = torch.tensor([3, 1])
    expected = torch.empty(len(slots), 2)
    for (row, slot), (column, candidate) in product(enumerate(slots), enumerate(candidates)):
        (relation, pairs), hidden = rows[facts.fact[slot]], int(facts.position[slot])
        entities = [tables.entity[candidate if i == hidden else e] for i, (_, e) in enumerate(pairs)]
        expected[row, column] = formula(model, tables.relation[relation], entities, hidden)
    assert expected.std() > 1e-2
    torch.testing.assert_close(model.scores(tables, queries)[:, candidates], expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("kind", [NTuckER, GETD])
def test_a_single_core_refuses_mixed_arities_and_names_what_fits(kind):
    with pytest.raises(UserError, match=r"2, 3, 4 entities.*dataset=jf17k_4.*model=s2s"):
        kind(toy_dataset().schema)


def test_a_core_too_large_for_memory_is_refused():
    with pytest.raises(UserError, match="model=getd"):
        NTuckER(Schema(10, 2, 10, (5,)), dim=50)


@pytest.mark.parametrize("name", CASES)
def test_a_longer_fact_than_any_in_training_is_refused(name):
    kind, settings, arities, _ = CASES[name]
    dataset, longer = toy_dataset(arities=arities), toy_dataset(arities=(5,)).train.facts
    longer.role.zero_()
    model = kind(dataset.schema, **settings).eval()
    with pytest.raises(UserError, match="not 5"):
        model.scores(model.encode(dataset.train), [longer.query(torch.arange(3), 5)])


@pytest.mark.parametrize("name", ["hsimple", "hype", "n_cp", "ram", "poskhg", "s2s", "m_transh", "reale"])
def test_default_scores_neither_vanish_nor_explode_at_a_high_arity(name):
    dataset = toy_dataset(arities=(2, 30), sizes=(16, 1, 1))
    model, facts = build(toy_settings(f"model={name}")["model"], dataset.schema), dataset.train.facts
    scores = model.scores(model.encode(dataset.train), [facts.query(facts.start[facts.arity == 30], 30)])
    assert 0.01 < scores.std(1).median() < 100
