"""What RAE, S2S and HyperMLN do beyond scoring: the relatedness loss, the search for a core, and the rules."""

from collections import Counter
from itertools import product

import pytest
import torch
from toys import to_facts, to_rows, toy_dataset

from kgframework.data.batches import Batches
from kgframework.facts import Graph, Schema
from kgframework.models.baselines.hypermln import HyperMLN
from kgframework.models.baselines.m_transh import MTransH
from kgframework.models.baselines.rae import RAE
from kgframework.models.baselines.s2s import S2S, Search
from kgframework.models.blocks.rules import Network


def first_batch(graph, size=1000):
    return next(Batches(graph, "slots", size, False, seed=0).epoch(0))


def tuples(facts):
    return [(relation, tuple(entity for _, entity in pairs)) for relation, pairs in to_rows(facts)]


def test_m_transh_penalises_weights_that_do_not_cancel_and_an_offset_out_of_the_plane():
    dataset = toy_dataset(arities=(2,))
    model = MTransH(dataset.schema, dim=2, constrained=True)
    model.encoder.relation.data = torch.tensor([[5.0, 0, 3, 4, 8, -6]])  # w · b = 0.6 and Σ a = 0.2 at unit length
    loss = model.loss(model.encode(dataset.train), first_batch(dataset.train), lambda *_: torch.tensor(1.0))
    assert loss.item() == pytest.approx(1 + 0.2**2 + 0.001 * (0.6**2 - 0.01))


def test_rae_learns_which_entities_share_a_fact():
    groups = torch.arange(18).view(6, 3).tolist()
    graph = Graph(to_facts([(0, list(enumerate(group))) for group in groups]), 18, 1, 3)
    model, batch = RAE(Schema(18, 1, 3, (3,)), dim=8, hidden=64, relatedness=1, constrained=False), first_batch(graph)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(300):
        optimizer.zero_grad()
        model.loss(model.encode(graph), batch, lambda *_: torch.zeros(())).backward()
        optimizer.step()
    first, second = (~torch.eye(18, dtype=torch.bool)).nonzero().T
    logits = model.related(torch.cat([model.encoder.entity[first], model.encoder.entity[second]], 1)).squeeze(1)
    assert ((logits > 0) == (first // 3 == second // 3)).float().mean() > 0.95


def test_the_search_finds_a_hidden_vector():
    target, search = torch.randint(-1, 2, (20,)), Search(torch.zeros(20), confidence=0)
    for _ in range(600):
        first, second = search.draw(), search.draw()
        search.prefer(first, second, ((second != target).sum() - (first != target).sum()).float())
    assert torch.equal(search.likeliest(), target)


def test_s2s_searches_by_the_loss_and_then_keeps_its_core():
    dataset = toy_dataset(arities=(2,))
    model, batch = S2S(dataset.schema, dim=4, blocks=2, search=0.5), first_batch(dataset.train)

    def train(epoch, sign):
        model.start_epoch(dataset.train, epoch, 2)
        for _ in range(200):
            model.loss(model.encode(dataset.train), batch, lambda *_: torch.tensor(0.0) + sign * drawn())

    def drawn():
        return 0 if model.drawn is None else model.drawn.sum()

    train(0, sign=1)
    assert model.search.likeliest().tolist() == [-1] * 8
    train(1, sign=-1)
    assert model.search.likeliest().tolist() == [-1] * 8


@pytest.mark.parametrize("precision", [0, 0.3])
def test_rules_conclude_what_brute_force_does(precision):
    arities = (2, 2, 2, 3, 3)
    facts = toy_dataset(entities=5, arities=arities).train.facts
    true, expected = set(tuples(facts)), Counter()
    for body, head, order in product(range(5), range(5), (1, -1)):
        concluded = [(head, entities[::order]) for relation, entities in true if relation == body]
        holding = sum(fact in true for fact in concluded)
        if (body, order) != (head, 1) and holding and holding >= precision * len(concluded):
            expected.update(concluded)
    network = Network.of(facts, precision)
    assert dict(zip(tuples(network.facts), torch.bincount(network.conclusion).tolist(), strict=True)) == expected
    assert network.observed.tolist() == [fact in true for fact in tuples(network.facts)]
    assert all(pairs[0][0] == sum(arities[:relation]) for relation, pairs in to_rows(network.facts))


def test_rule_weights_maximise_the_likelihood():
    network = Network.of(toy_dataset(entities=5, arities=(2, 2, 2, 3)).train.facts, 0)
    belief = torch.rand(len(network.facts), dtype=torch.float64)
    weights = network.fit(belief, steps=1000).requires_grad_()
    mean = [weights[network.rule[network.conclusion == fact]].mean() for fact in range(len(belief))]
    torch.nn.functional.binary_cross_entropy_with_logits(torch.stack(mean), belief, reduction="sum").backward()
    assert weights.grad.abs().max() < 1e-3 < weights.abs().max()


def test_hypermln_trains_on_what_a_good_rule_infers_and_again_after_a_resume():
    married = [(0, 1), (1, 0), (2, 3), (3, 2), (4, 5), (5, 4), (6, 7)]
    graph = Graph(to_facts([(0, list(enumerate(pair))) for pair in married]), 8, 1, 2)

    def trained_on(model, epoch):
        model.start_epoch(graph, epoch, 4)
        batch = model.loss(model.encode(graph), first_batch(graph), lambda _, batch: batch)
        shown = torch.cat([query.entity for query in batch.queries])[batch.answer_row]
        return set(map(tuple, torch.where(shown < 0, batch.answer[:, None], shown).tolist()))

    model, resumed = (HyperMLN(Schema(8, 1, 2, (2,)), dim=4, rounds=2) for _ in range(2))
    assert trained_on(model, 1) == set(married)
    assert trained_on(model, 2) == {*married, (7, 6)}
    resumed.load_state_dict(model.state_dict())
    assert trained_on(resumed, 3) == {*married, (7, 6)}


def test_hypermln_trains_on_a_graph_without_rules():
    graph = Graph(to_facts([(0, [(0, 0), (1, 1)])]), 2, 1, 2)
    model, batch = HyperMLN(Schema(2, 1, 2, (2,)), dim=4), first_batch(graph)
    model.start_epoch(graph, 1, 2)
    assert model.loss(model.encode(graph), batch, lambda _, batch: batch) is batch


@pytest.mark.parametrize("relative", [False, True])
def test_hypermln_believes_hidden_facts_by_their_scores(relative):
    dataset = toy_dataset(entities=5, arities=(2, 2), sizes=(20, 1, 1))
    model = HyperMLN(dataset.schema, dim=4, init=(0, 1), temperature=2, relative=relative)
    network, tables = Network.of(dataset.train.facts, 0), model.encoder
    score = torch.einsum("rd,sd,od->rso", tables.relation, tables.entity, tables.entity.roll(-2, 1)).detach()
    expected = []
    for relation, (s, o) in tuples(network.facts):
        own, best = score[relation, s, o], (score[relation, s].max() + score[relation, :, o].max()) / 2
        belief = ((own - best) / 2).exp() if relative else (own / 2).sigmoid()
        expected.append(1 if (relation, (s, o)) in tuples(dataset.train.facts) else belief.item())
    assert min(expected) < 1
    assert model.beliefs(dataset.train, network).tolist() == pytest.approx(expected, rel=1e-4)
