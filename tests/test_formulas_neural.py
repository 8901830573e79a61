"""The non-linear and graph baselines against their equations, written out with loops for one fact at a time."""

import itertools
import math
import random
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from torch import cat, stack
from torch.nn.functional import leaky_relu, softplus
from toys import toy_dataset

from kgframework.facts import OBJECT, SUBJECT, UNSEEN, Batch, EmbeddingIds
from kgframework.models.baselines.enhance import EnhancE
from kgframework.models.baselines.hinge import HINGE
from kgframework.models.baselines.hyconve import HyConvE
from kgframework.models.baselines.ingram import InGram
from kgframework.models.baselines.maker import MaKEr
from kgframework.models.baselines.nalp import NaLP, TNaLPPlus, with_replaced_pairs
from kgframework.models.baselines.neuinfer import NeuInfer
from kgframework.models.baselines.rd_mpnn import RDMPNN
from kgframework.models.baselines.shrinke import ShrinkE
from kgframework.models.baselines.stare import StarE
from kgframework.models.blocks.pairs import BlockNorm

DIM = 6


def toy():
    """A small graph in which a relation's subject and object are anywhere among its slots."""
    dataset = toy_dataset(entities=7, arities=(2, 2, 3, 5), sizes=(14, 1, 1))
    facts = dataset.train.facts
    kinds = [[0, 1], [1, 0], [3, 1, 0], [2, 0, 3, 1, 3]]
    kind = torch.tensor([k for relation in facts.relation.tolist() for k in kinds[relation]])
    assert facts.relation.unique().tolist() == [0, 1, 2, 3]
    return dataset.schema, replace(dataset.train, facts=replace(facts, kind=kind))


SCHEMA, GRAPH = toy()


def listed(facts):
    """Facts as plain lists."""
    for relation, start, n in zip(facts.relation.tolist(), facts.start.tolist(), facts.arity.tolist(), strict=True):
        roles, kinds, ids = (column[start : start + n].tolist() for column in (facts.role, facts.kind, facts.entity))
        values = [i for i in range(n) if kinds[i] > OBJECT]
        s, o = kinds.index(SUBJECT), kinds.index(OBJECT)
        yield SimpleNamespace(relation=relation, roles=roles, ids=ids, n=n, s=s, o=o, values=values)


def randomised(model):
    """No weight keeps a first value, such as 0 or 1, that could hide a mistake."""
    model = model.eval().requires_grad_(False)
    for weight in model.parameters():
        weight.normal_(std=0.6)
    for module in model.modules():
        if isinstance(module, BlockNorm):
            module.running.uniform_(0.2, 1)
        if isinstance(module, torch.nn.BatchNorm1d):
            module.running_mean.normal_()
            module.running_var.uniform_(0.5, 2)
    return model


def normalised(norm, x, arity):
    mean, variance = norm.running[min(arity, 5) - 2]
    return (x - mean) / (variance + 1e-5).sqrt() * norm.weight + norm.bias


def least(vectors):
    return stack(list(vectors)).amin(0)


def mean(vectors):
    return stack(list(vectors)).mean(0)


def times(x, y):
    product = torch.complex(*x.chunk(2)) * torch.complex(*y.chunk(2))
    return cat([product.real, product.imag])


def convolved(rows, filters):
    return torch.conv2d(stack(rows)[None], filters.permute(2, 0, 1)[:, None])[:, 0].T


# Each score gets the model, the fact, its vectors, and the hidden slot.


def nalp(m, f, r, roles, e, hidden):
    weight = cat([m.of_role.weight, m.of_value.weight], 1)
    o = [normalised(m.norm, weight @ cat([roles[i][:DIM], e[i][:DIM]]), f.n).relu() for i in range(f.n)]
    return m.output(least((m.first(a) + m.second(b)).relu() for a in o for b in o))


def tnalp_plus(m, f, r, roles, e, hidden):
    types = least((m.of_role_type(roles[i][DIM:]) + m.of_value_type(e[i][DIM:])).relu() for i in range(f.n))
    return min(nalp(m, f, r, roles, e, hidden), m.type_output(types))


def neuinfer(m, f, r, roles, e, hidden):
    t = cat([e[f.s], roles[f.s], e[f.o]])
    p = m.valid[3](m.valid[1](m.first(t).relu()).relu()).sigmoid()
    if f.values:
        q = m.compatible(least((m.of_triple(t) + m.of_pair(cat([roles[i], e[i]]))).relu() for i in f.values)).sigmoid()
        p = 0.3 * p + 0.7 * q
    return p.logit()


def hinge(m, f, r, roles, e, hidden):
    t = [e[f.s], roles[f.s], e[f.o]]
    maps = [normalised(m.triple_norm, convolved(t, m.triple_filters), f.n)]
    maps += [normalised(m.pair_norm, convolved([*t, roles[i], e[i]], m.pair_filters), f.n) for i in f.values]
    return m.output(least(x.relu().flatten() for x in maps))


def hyconve(m, f, r, roles, e, hidden):
    layers = m.layers.of(f.n)
    x = [normalised(m.input_norm, vector, f.n) for vector in [r, *e]]
    y = [sum(layers.mix[c, j] * x[j] for j in range(f.n + 1)) + layers.mix_bias[c] for c in range(8)]
    u = cat([y[c].maximum(y[c + 1]) for c in range(0, 8, 2)])
    p = [(g * e[i]).view(-1, 2).amax(1).relu() for i in range(f.n) for g in m.of_position[i] @ m.of_relation(r)]
    v = cat(p) @ layers.dense.flatten(0, 1) + layers.dense_bias
    return m.output(normalised(m.output_norm, (u + v).relu(), f.n))


def enhance(m, f, r, roles, e, hidden):
    layer = m.attention.of(f.n)
    x = [cat([k * e[i] for k in m.filters[i]]) @ m.project.flatten(0, 1) + m.project_bias for i in range(f.n)]
    weight, product = cat([layer.receiver.weight, layer.sender.weight, layer.relation.weight], 1), r
    for i in range(f.n):
        z = stack([weight @ cat([x[i], x[j], r]) for j in range(f.n) if j != i])
        product = product * (m.keep(x[i]) + (leaky_relu(layer.logit(z), 0.2).softmax(0) * z).sum(0).tanh())
    return product.sum()


def rd_mpnn(m, f, r, roles, e, hidden):
    image = [r] + [e[i] * p.tanh() if i < f.n else 0 * p for i, p in enumerate(m.encoder.position)]
    features = normalised(m.feature_norm, convolved(image, m.filters), f.n).relu()
    return normalised(m.hidden_norm, m.dense(features.flatten()), f.n).relu().sum()


def object_query(f, roles, e, hidden):
    anchor = f.o if hidden == f.s else f.s
    pairs = [(roles[i], e[i]) for i in range(f.n) if i not in (anchor, hidden)]
    return e[anchor], roles[hidden if hidden in f.values else anchor], pairs


def stare(m, f, r, roles, e, hidden):
    anchor, predicate, pairs = object_query(f, roles, e, hidden)
    tokens = stack([anchor, predicate, *itertools.chain(*pairs)])
    return m.output(m.layers(tokens + m.position.flatten(0, 1)[: len(tokens)]).mean(0)) @ e[hidden]


def shrinke(m, f, r, roles, e, hidden):
    anchor, predicate, pairs = object_query(f, roles, e, hidden)
    translation, angle, below, above = predicate.chunk(4)
    angle = torch.complex(*angle.chunk(2)).angle()
    centre = times(anchor, cat([angle.cos(), angle.sin()])) + translation
    low, high = centre - softplus(below - 2), centre + softplus(above - 2)
    if pairs:
        shares = [(m.of_predicate(predicate) + m.of_pair(cat([a[:DIM], v]))).sigmoid() for a, v in pairs]
        lows, highs = [low + s[:DIM] * (high - low) for s in shares], [high - s[DIM:] * (high - low) for s in shares]
        low, high = stack(lows).amax(0), least(highs)
    answer, width = e[hidden], (high - low).norm(1)
    outside = ((answer - low).norm(1) + (answer - high).norm(1) - width).relu()
    return m.encoder.bias[f.ids[hidden]] - (answer - (low + high) / 2).norm(1) / width - outside**2


def maker(m, f, r, roles, e, hidden):
    if f.n == 2:
        return -(e[f.s] + roles[f.s] - e[f.o]).norm(1)
    return -(e[hidden] + roles[hidden] - mean(e[i] + roles[i] for i in range(f.n) if i != hidden)).norm(1)


def ingram(m, f, r, roles, e, hidden):
    link = roles[f.s][:DIM] if f.n == 2 and hidden == f.o else roles[f.s if f.n == 2 else hidden][DIM:]
    return (mean(e[i] for i in range(f.n) if i != hidden) * link * e[hidden]).sum()


MODELS = {
    nalp: lambda: NaLP(SCHEMA, DIM, filters=5, hidden=9),
    tnalp_plus: lambda: TNaLPPlus(SCHEMA, DIM, filters=5, hidden=9, type_dim=3, type_hidden=8),
    neuinfer: lambda: NeuInfer(SCHEMA, DIM, layers=[7, 5], hidden=9, validity=0.3),
    hinge: lambda: HINGE(SCHEMA, DIM, filters=5),
    hyconve: lambda: HyConvE(SCHEMA, DIM, penalty=0.15),
    enhance: lambda: EnhancE(SCHEMA, DIM, filters=3),
    rd_mpnn: lambda: RDMPNN(SCHEMA, DIM, filters=5, message_scale=0.1),
    stare: lambda: StarE(SCHEMA, DIM, heads=2, hidden=8),
    shrinke: lambda: ShrinkE(SCHEMA, DIM),
    maker: lambda: MaKEr(SCHEMA, DIM, bases=4),
    ingram: lambda: InGram(SCHEMA, DIM, entity_hidden=8, relation_hidden=4, heads=2, bins=3),
}


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("formula", MODELS, ids=lambda formula: formula.__name__)
def test_every_slot_and_candidate_is_scored_by_the_formula(formula):
    model = randomised(MODELS[formula]())
    tables, facts = model.encode(GRAPH), list(listed(GRAPH.facts))
    queries, slots = GRAPH.facts.queries(torch.arange(GRAPH.facts.slots))
    candidates = [random.Random(slot).sample(range(GRAPH.entities), 3) for slot in slots.tolist()]

    def naive(slot, candidate):
        fact, hidden = facts[GRAPH.facts.fact[slot]], int(GRAPH.facts.position[slot])
        fact = SimpleNamespace(**vars(fact) | {"ids": [*fact.ids[:hidden], candidate, *fact.ids[hidden + 1 :]]})
        vectors = tables.relation[fact.relation], tables.role[fact.roles], tables.entity[fact.ids]
        return float(formula(model, fact, *vectors, hidden))

    expected = torch.tensor([[naive(slot, c) for c in row] for slot, row in zip(slots, candidates, strict=True)])
    assert (expected.std(1) > 1e-3).float().mean() > 0.3
    assert_close(model.scores(tables, queries).gather(1, torch.tensor(candidates)), expected)
    assert_close(model.answer_scores(tables, queries, torch.tensor(candidates)), expected)


def test_rd_mpnn_messages():
    encoder = randomised(MODELS[rd_mpnn]()).encoder
    entity, relation, p = encoder.tables.entity, encoder.tables.relation, encoder.position
    heard = torch.zeros_like(entity)
    for f in listed(GRAPH.facts):
        places = cat([(entity[f.ids[i]] if i < f.n else encoder.padding) * p[i] for i in range(len(p))])
        state = encoder.to_fact(places @ encoder.gather.flatten(0, 1) / 2 + relation[f.relation] / 2)
        for i in range(f.n):
            heard[f.ids[i]] += encoder.to_message(cat([state, p[i]])) / 10
    assert_close(encoder(GRAPH).entity, encoder.norm(heard / 2 + entity / 2).tanh())
    assert_close(encoder(GRAPH).relation, relation @ encoder.to_relation.weight.T)


def test_stare_messages():
    encoder, facts = randomised(MODELS[stare]()).encoder, list(listed(GRAPH.facts))
    entity, role = encoder.tables.entity, encoder.tables.role
    as_subject, as_object = Counter(f.ids[f.s] for f in facts), Counter(f.ids[f.o] for f in facts)
    for layer in encoder.layers:
        total = stack([layer.of_itself(times(x, layer.loop)) for x in entity])
        for f in facts:
            s, o = f.ids[f.s], f.ids[f.o]
            qualifiers = sum((layer.of_qualifiers(times(entity[f.ids[i]], role[f.roles[i]])) for i in f.values), 0)
            weight = 1 / math.sqrt(as_subject[s] * as_object[o])
            total[o] += weight * layer.forwards(times(entity[s], 0.8 * role[f.roles[f.s]] + 0.2 * qualifiers))
            total[s] += weight * layer.backwards(times(entity[o], 0.8 * role[f.roles[f.o]] + 0.2 * qualifiers))
        entity, role = layer.norm(total / 3).tanh(), layer.of_role(role)
    assert_close(encoder(GRAPH).entity, entity)
    assert_close(encoder(GRAPH).role, role)


def binary_graph():
    """The triples of `GRAPH`, with a new node for each longer fact, and the number of nodes."""
    links, nodes = [], GRAPH.entities
    for f in listed(GRAPH.facts):
        if f.n == 2:
            links.append((f.ids[f.s], f.roles[f.s], f.ids[f.o]))
        else:
            links += [(f.ids[i], f.roles[i], nodes) for i in range(f.n)]
            nodes += 1
    return links, nodes


def test_maker_features_and_messages():
    encoder, (links, nodes) = randomised(MODELS[maker]()).encoder, binary_graph()
    counts = GRAPH.entities, GRAPH.relations, GRAPH.roles
    rows = EmbeddingIds(
        *(torch.arange(count).flip(0).masked_fill(torch.arange(count) % 2 == 0, UNSEEN) for count in counts)
    )
    ends = [(link[2 * side], link[1], side) for link in links for side in (0, 1)]

    def coefficients(r):
        if rows.role[r] != UNSEEN:
            return encoder.seen.role[rows.role[r]]
        pairs = itertools.permutations(ends, 2)
        entering = [encoder.patterns[2 * a[2] + b[2]] for a, b in pairs if a[0] == b[0] and b[1] == r]
        return mean(entering or [torch.zeros(4)])

    c = [coefficients(r) for r in range(GRAPH.roles)]

    def first(x):
        if x < GRAPH.entities and rows.entity[x] != UNSEEN:
            return encoder.seen.entity[rows.entity[x]]
        return mean((encoder.to_head, encoder.to_tail)[side](c[r]) for at, r, side in ends if at == x)

    node, role = stack([first(x) for x in range(nodes)]), encoder.to_role(stack(c))
    for layer in encoder.layers:
        heard = [[] for _ in range(nodes)]
        for h, r, t in links:
            heard[h].append(layer.to_head(cat([role[r], node[t]])))
            heard[t].append(layer.to_tail(cat([role[r], node[h]])))
        node, role = stack([mean(messages) for messages in heard]) + layer.of_itself(node), layer.of_role(role)
        if layer is not encoder.layers[-1]:
            node, role = node.relu(), role.relu()
    tables = encoder(replace(GRAPH, rows=rows))
    assert_close(tables.entity, node[: GRAPH.entities])
    assert_close(tables.role, role)


def test_ingram_affinity_and_messages():
    encoder, (links, nodes) = randomised(MODELS[ingram]()).encoder, binary_graph()
    links, relations = links + [(t, r + GRAPH.roles, h) for h, r, t in links], 2 * GRAPH.roles
    heads, tails = torch.zeros(2, nodes, relations, dtype=torch.float64)
    for h, r, t in links:
        heads[h, r] += 1
        tails[t, r] += 1
    affinity = sum(side.T @ torch.diag(side.sum(1) ** -2) @ side for side in (heads, tails))
    bins = (affinity[..., None] + 1e-7 < affinity.flatten()).sum(2) * 3 // affinity.count_nonzero()

    def attended(layer, x, messages, biases=0):
        if not messages:
            return layer.of_itself(x).relu()
        keys, values = layer.of_message(stack(messages)).view(len(messages), 2, 2, -1).unbind(1)
        logits = (leaky_relu(keys + layer.of_receiver(x).view(2, -1), 0.2) * layer.logit).sum(2) + biases
        return ((logits.softmax(0)[..., None] * values).sum(0).flatten() + layer.of_itself(x)).relu()

    noise = encoder.noise(relations + nodes, "cpu")
    relation, node = encoder.relation_in(noise[:relations]), encoder.entity_in(noise[relations:])
    for layer, bias in zip(encoder.relation_layers, encoder.bin_bias, strict=True):
        near = zip(relation, affinity > 0, bins, strict=True)
        relation = stack([attended(layer, r, list(relation[linked]), bias[bin_[linked]]) for r, linked, bin_ in near])
    for layer in encoder.entity_layers:
        entering = [[(node[h], relation[r]) for h, r, t in links if t == x] for x in range(nodes)]
        entering = [[*pairs, (node[x], mean(r for _, r in pairs))] for x, pairs in enumerate(entering)]
        node = stack([attended(layer, node[x], [cat(pair) for pair in pairs]) for x, pairs in enumerate(entering)])
    assert_close(encoder(GRAPH).entity, encoder.entity_out(node[: GRAPH.entities]))
    assert_close(encoder(GRAPH).role, encoder.relation_out(relation).view(2, -1, DIM).transpose(0, 1).flatten(1))


def test_a_harder_negative_has_some_but_not_all_pairs_from_training():
    slots = GRAPH.facts.start[GRAPH.facts.arity == 5].repeat(50)
    foreign = replace(GRAPH.facts, role=GRAPH.facts.role + 100, entity=GRAPH.facts.role + 200)
    both = with_replaced_pairs(GRAPH.facts.query(slots, 5), GRAPH.facts.entity[slots], foreign)
    true, false = both[: len(slots)], both[len(slots) :]
    changed = false.role != true.role
    assert true.entity.equal(GRAPH.facts.entity[slots[:, None] + torch.arange(5)])
    assert changed.sum(1).unique().tolist() == [1, 2, 3, 4]
    assert false.entity.equal(torch.where(changed, false.role + 100, true.entity))


def test_hyconve_penalty():
    model, slots = randomised(MODELS[hyconve]()), GRAPH.facts.start[GRAPH.facts.arity == 3]
    query, tables = GRAPH.facts.query(slots, 3), model.encode(GRAPH)
    batch = Batch(GRAPH, [query], torch.arange(len(slots)), GRAPH.facts.entity[slots])
    squares = tables.relation[2].square().mean() + 3 * tables.entity[query.entity[:, 1:]].square().mean()
    used = ("layers.3.", "of_", "output.")
    norms = sum(weight.norm() for name, weight in model.named_parameters() if name.startswith(used))
    assert_close(model.loss(tables, batch, lambda *_: torch.ones(())), 1 + 0.15 * (squares + norms))


def test_block_norm_standardises_each_arity_and_takes_a_single_row():
    norm, samples = BlockNorm(3), {2: torch.randn(500, 3) * 5 + 9, 4: torch.randn(500, 3) / 2 - 2}
    for arity in [2, 4] * 80:
        norm(samples[arity], arity)
    for (arity, sample), training in itertools.product(samples.items(), (False, True)):
        scale, shift = norm.train(training)(sample, arity)
        expected = torch.nn.functional.batch_norm(sample, None, None, training=True)
        torch.testing.assert_close(sample * scale + shift, expected, atol=0.02, rtol=0)
    assert norm(samples[2][:1], 2)[0].max() < 0.3
