"""MetaNIR, and GRAN and HAHE which share its scorer, against their equations written as loops."""

import math
from dataclasses import replace
from functools import partial
from itertools import permutations
from types import SimpleNamespace

import pytest
import torch
from emerging import emerging, to_slots
from toys import toy_dataset, toy_settings

from kgframework.data import module as data_module
from kgframework.data.assemble import assemble
from kgframework.data.batches import Batches
from kgframework.data.tasks import Tasks
from kgframework.facts import HIDDEN, QUALIFIER, UNSEEN, EmbeddingIds
from kgframework.models.baselines.gran import GRAN
from kgframework.models.baselines.hahe import HAHE, GraphAttention
from kgframework.models.blocks.role_graph import PATTERNS, pattern_counts
from kgframework.models.features import Features
from kgframework.models.metanir import MetaNIR
from kgframework.models.metanir.model import Update
from kgframework.models.metanir.overlaps import ENTITY_OVERLAPS, Walks
from kgframework.runner.config import compose
from kgframework.runner.run import run
from kgframework.training.softmax import full_softmax

DATA = emerging()
GRAPH, ASKED = DATA.test.graph, DATA.test.facts
SUPPORT = to_slots(GRAPH.facts)
SIZES = {"dim": 8, "heads": 2, "feed_forward": 8}
every_model = pytest.mark.parametrize("kind", [MetaNIR, GRAN, HAHE])
close = partial(torch.testing.assert_close, atol=1e-4, rtol=1e-4)


def randomised(module):
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return module.eval()


def mean(vectors, width=8):
    vectors = list(vectors)
    return torch.stack(vectors).mean(0) if vectors else torch.zeros(width)


def all_queries(facts):
    """The entity queries and the role queries of all slots."""
    queries, slots = facts.queries(torch.arange(facts.slots))
    answers = facts.entity[slots].split([len(query) for query in queries])
    return queries, [query.asking_role(answer) for query, answer in zip(queries, answers, strict=True)]


def rows_of(queries):
    """(roles, kinds, entities, hidden slot) of each query."""
    for query in queries:
        yield from zip(*(x.tolist() for x in (query.role, query.kind, query.entity, query.hidden_slot)), strict=True)


def test_patterns_count_the_edges_of_the_role_graph():
    slots = [(number, slot) for number, fact in enumerate(SUPPORT) for slot in fact]
    expected = torch.zeros(GRAPH.roles, 16)
    for (fact, source), (other_fact, target) in permutations(slots, 2):
        for link, linked in (("fact", fact == other_fact), ("entity", source.entity == target.entity)):
            if linked:
                expected[target.role, PATTERNS.index((link, "sovv"[source.kind], "sovv"[target.kind]))] += 1
    assert expected.sum(0).all()
    assert torch.equal(pattern_counts(GRAPH), expected)


def test_features_follow_equations_3_and_4():
    features = randomised(Features(DATA.schema, entity=8, relation=4, role=8))
    tables, seen, rows = features(GRAPH), features.seen, GRAPH.rows
    for role, counts in enumerate(pattern_counts(GRAPH).long()):
        unseen = mean(features.patterns.repeat_interleave(counts, dim=0))
        close(tables.role[role], unseen if rows.role[role] == UNSEEN else seen.role[role])
    for entity, row in enumerate(rows.entity):
        played = mean(tables.role[slot.role] for fact in SUPPORT for slot in fact if slot.entity == entity)
        close(tables.entity[entity], features.to_entity(played) if row == UNSEEN else seen.entity[row])
    for relation, (subject, object_, *_) in zip(GRAPH.facts.relation, SUPPORT, strict=True):
        unseen = features.to_relation(torch.cat([tables.role[subject.role], tables.role[object_.role]]))
        close(tables.relation[relation], unseen if rows.relation[relation] == UNSEEN else seen.relation[relation])


def test_the_gnn_follows_equations_5_to_7():
    layer, entity, role = randomised(Update(8, 0.1)), torch.randn(GRAPH.entities, 8), torch.randn(GRAPH.roles, 8)
    new_entity, new_role = layer(GRAPH, entity, role)
    states = [mean(layer.to_fact(entity[s.entity] - role[s.role]) for s in fact).tanh() for fact in SUPPORT]
    for e in GRAPH.facts.entity.unique():
        pairs = zip(states, SUPPORT, strict=True)
        heard = mean(layer.to_entity(h - role[s.role]) for h, fact in pairs for s in fact if s.entity == e)
        close(new_entity[e], (heard + layer.to_self(entity[e])).tanh())
    close(new_role, layer.to_role(role).tanh())


def test_graph_attention_is_gatv2():
    layer, sources, targets = randomised(GraphAttention(8, 2, 0.1)), torch.randn(5, 8), torch.randn(4, 8)
    source, target = torch.randint(5, (12,)), torch.randint(3, (12,))
    for t, found in enumerate(layer(sources, source, targets, target)):
        messages = layer.of_source(sources[source[target == t]]).view(-1, 2, 4)
        pairs = torch.nn.functional.leaky_relu(messages + layer.of_target(targets[t]).view(2, 4), 0.2)
        received = ((pairs * layer.a).sum(2, keepdim=True).softmax(0) * messages).sum(0).flatten()
        close(found, targets[t] + torch.nn.functional.elu(received))


def naive_vector(model, tables, roles, kinds, entities, hidden):
    """The scorer's output for one query, with tokens in the fact's own order."""
    of_role, tokens = HIDDEN in roles, []  # of (kind, slot, vector, whether it is read)
    for slot, (role, kind, entity) in enumerate(zip(roles, kinds, entities, strict=True)):
        asked, value = slot == hidden, model.masks[0] if entity == HIDDEN else tables.entity[entity]
        tokens.append([min(kind, 2), slot, value, asked and not of_role])
        mask = model.masks[1 if kind == QUALIFIER else 2 + 2 * slot + asked]
        tokens.append([(4, 5, 3, 3)[kind], slot, mask if role == HIDDEN else tables.role[role], asked and of_role])
    if not isinstance(model, MetaNIR):
        _, _, vector, read = tokens.pop(3)
        tokens[1][2:] = tokens[1][2] + vector, tokens[1][3] or read

    net, typed, types = model.transformer, not isinstance(model, GRAN), [set(pair) for pair in model.layout.edges]

    def edge(i, j):
        pair = {tokens[i][0], tokens[j][0]}
        if i == j or (pair not in types and pair != {2, 3}):
            return torch.zeros(3, 4)
        if pair == {2, 3} and tokens[i][1] == tokens[j][1]:
            vectors = net.edges[:, 0]
        else:
            vectors = net.edges[:, 1 + types.index(pair)] if pair in types else torch.zeros(2, 4)
        return torch.cat([vectors, torch.zeros(1, 4)])[:3]

    x, count = net.norm(torch.stack([token[2] for token in tokens])), len(tokens)
    for layer in net.layers:
        qkv = [layer.qkv[token[0] if typed else 0](x[i]).view(3, 2, 4) for i, token in enumerate(tokens)]
        attended = []
        for i in range(count):
            on_key, on_value, on_query = torch.stack([edge(i, j) for j in range(count)], dim=1)[:, :, None]
            _, key, value = torch.stack(qkv, dim=1)
            weights = (((qkv[i][0] + on_query) * (key + on_key)).sum(2, keepdim=True) / 2).softmax(0)
            attended.append((weights * (value + on_value)).sum(0).flatten())
        x = layer.first_norm(x + layer.join(torch.stack(attended)))
        x = layer.second_norm(x + layer.feed_forward(x))
    return model.output(x[[token[3] for token in tokens].index(True)])


@pytest.mark.parametrize(("kind", "edge_types"), [(MetaNIR, 18), (GRAN, 4), (HAHE, 13)])
@torch.no_grad()
def test_the_scorer_is_the_papers_attention(kind, edge_types):
    model = randomised(kind(DATA.schema, **SIZES))
    tables, (of_entities, of_roles) = model.encode(GRAPH), all_queries(ASKED[:9])
    assert model.transformer.edges.shape[1] == edge_types
    assert [query.arity for query in of_roles] == [2, 3, 4]
    for vectors, queries in ((model.query_vectors, of_entities), (model.role_vectors, of_roles)):
        close(vectors(tables, queries), torch.stack([naive_vector(model, tables, *row) for row in rows_of(queries)]))


def test_overlaps_count_their_walks():
    of_entities, of_roles = all_queries(ASKED[:9])
    holds = torch.zeros(len(SUPPORT), GRAPH.entities)  # dense tables of counts
    has, plays = torch.zeros(len(SUPPORT), GRAPH.roles), torch.zeros(GRAPH.entities, GRAPH.roles)
    for number, fact in enumerate(SUPPORT):
        for role, _, entity in fact:
            holds[number, entity] += 1
            has[number, role] += 1
            plays[entity, role] += 1
    degree, walks = holds.sum(0), Walks(GRAPH)

    def votes(voters, role):
        counts = (has[:, role] * (holds @ voters)) @ holds * (plays[:, role] > 0)
        return (30 * counts / (counts.sum() + 0.1)).log1p()

    found, of_role = walks.of_entities(of_entities), walks.of_roles(of_roles)
    for column, (roles, kinds, entities, hidden) in enumerate(rows_of(of_entities)):
        role, shown = roles[hidden], torch.zeros(GRAPH.entities)
        shown[[entity for entity in entities if entity != HIDDEN]] = 1
        reach, holding, ever = (holds * (1 - shown)).T, holds @ shown, plays[:, role].clamp_max(1)
        alike = (ever @ plays / (plays.sum(0) + 1)).index_fill(0, torch.tensor(role), 0)
        near = reach @ holds @ ((reach @ holding > 0) / degree.clamp_min(1).sqrt())
        habits = (shown @ plays > 0) * (has[:, role] @ has == 0) / (has.sum(0) + 1).sqrt()
        expected = {
            "shown": shown,
            "degree": degree.log1p(),
            "plays": plays[:, role].log1p(),
            "ever": ever,
            "akin": (4 * plays @ alike).log1p(),
            "met": (reach @ holding).log1p(),
            "linked": (reach @ (holding * has[:, role]) > 0).float(),
            "joined": (reach @ (holding - 1).relu()).log1p(),
            "near": (4 * near).log1p(),
            "far": (4 * reach @ (has[:, role] * (holds @ (near / degree.clamp_min(1))))).log1p(),
            "peers": votes(near**2 / degree.clamp_min(1), role),
            "likes": votes(plays @ habits * (1 - shown) / degree.clamp_min(1).sqrt(), role),
            "role_size": has[:, role].sum().log1p()[None] / 3,
            "query_size": (degree @ shown).log1p()[None] / 2,
        }
        close({name: overlap[:, column % overlap.shape[1]] for name, overlap in found.items()}, expected)

        entity = list(rows_of(of_roles))[column][2][hidden]
        fits = [any((r, kinds[hidden]) == slot[:2] for f in SUPPORT for slot in f) for r in range(GRAPH.roles)]
        marks = torch.tensor(fits), plays[entity] > 0, (holding * holds[:, entity]) @ has > 0
        expected = [*(mark.float() for mark in marks), *map(torch.log1p, (has.sum(0), plays[entity], holding @ has))]
        close([overlap[:, column % overlap.shape[1]] for overlap in of_role], expected)


@every_model
@torch.no_grad()
def test_renaming_ids_and_reordering_the_support_change_no_score(kind):
    model = randomised(kind(DATA.schema, **SIZES))
    entity, relation, role = (torch.randperm(size) for size in (GRAPH.entities, GRAPH.relations, GRAPH.roles))

    def renamed(facts):
        return replace(facts, entity=entity[facts.entity], relation=relation[facts.relation], role=role[facts.role])

    def scores(graph, facts):
        tables, (of_entities, of_roles) = model.encode(graph), all_queries(facts)
        return model.scores(tables, of_entities), model.role_scores(tables, of_roles)

    old = GRAPH.rows
    rows = EmbeddingIds(old.entity[entity.argsort()], old.relation[relation.argsort()], old.role[role.argsort()])
    other = replace(GRAPH, facts=renamed(GRAPH.facts)[torch.randperm(len(SUPPORT))], rows=rows)
    of_entities, of_roles = scores(other, renamed(ASKED))
    close((of_entities[:, entity], of_roles[:, role]), scores(GRAPH, ASKED))


@every_model
@torch.no_grad()
def test_other_test_queries_change_no_vector(kind):
    model, supports = randomised(kind(DATA.schema, **SIZES)), (GRAPH.facts, GRAPH.facts)
    other = assemble(DATA.vocabulary, DATA.train.facts, DATA.valid.facts, ASKED[5:8], supports)
    before, after = model.encode(GRAPH), model.encode(other.test.graph)
    close(after.entity, before.entity[[DATA.vocabulary.entities.ids[name] for name in other.vocabulary.entities]])
    close(after.role, before.role[[DATA.vocabulary.roles.ids[name] for name in other.vocabulary.roles]])


def step(model, batch):
    return model.loss(
        model.encode_step(batch), batch, partial(full_softmax, model, recipe=SimpleNamespace(smoothing=0))
    )


def test_a_step_in_chunks_has_the_same_gradients(monkeypatch):
    model, task = (
        randomised(MetaNIR(DATA.schema, overlaps=ENTITY_OVERLAPS, **SIZES)),
        next(Tasks(DATA.train, 16, seed=0).epoch(0)),
    )
    parameters = [p for p in model.parameters() if p.numel()]
    whole = torch.autograd.grad(step(model, task), parameters)
    monkeypatch.setattr(model, "queries_per_chunk", lambda tables: 5)
    close(torch.autograd.grad(step(model, task), parameters), whole)


ABLATIONS = [{"role_features": False}, {"entity_features": False}, {"graph_layers": 0}, {"overlaps": ["met"]}]


@pytest.mark.parametrize("inductive", [True, False])
@pytest.mark.parametrize(("kind", "keys"), [(GRAN, {}), (HAHE, {}), (MetaNIR, {}), *((MetaNIR, a) for a in ABLATIONS)])
def test_every_parameter_gets_a_gradient(kind, keys, inductive):
    data = DATA if inductive else toy_dataset()
    model = kind(data.schema, **SIZES, **keys)
    sampler = Tasks(data.train, 16, seed=0) if inductive else Batches(data.train, "slots", 40, False, seed=0)
    for batch in sampler.epoch(0):
        step(model, batch).backward()
    assert [name for name, p in model.named_parameters() if p.numel() and (p.grad is None or not p.grad.any())] == []


@every_model
def test_a_task_may_have_no_support(kind):
    task = next(Tasks(replace(DATA.train, facts=DATA.train.facts[:1]), None, seed=0).epoch(0))
    assert len(task.graph.facts) == 0
    assert math.isfinite(step(kind(DATA.schema, **SIZES), task).item())


@pytest.mark.parametrize("kind", [MetaNIR, HAHE])
def test_on_a_fixed_graph_no_answering_fact_reaches_the_encoder(kind):
    data, read = toy_dataset(), []
    model, facts = kind(data.schema, **SIZES), to_slots(data.train.facts)
    model.encoder.register_forward_pre_hook(lambda _, graphs: read.append(to_slots(graphs[0].facts)))
    for batch in Batches(data.train, "queries", 20, False, seed=0).epoch(0):
        model.encode_step(batch)
        asked = [(roles, entities) for roles, _, entities, _ in rows_of(batch.queries)]

        def answers(fact, roles, entities):
            return roles == [s.role for s in fact] and all(
                e in (HIDDEN, s.entity) for e, s in zip(entities, fact, strict=True)
            )

        assert read[-1] == [fact for fact in facts if not any(answers(fact, *query) for query in asked)]


@pytest.mark.parametrize(("whole", "sampler"), [(10**6, Batches), (10, Tasks)])
def test_a_large_fixed_graph_is_learned_from_tasks(tmp_path, monkeypatch, whole, sampler):
    used, epochs = [], data_module.Epochs
    monkeypatch.setattr(data_module, "READ_WHOLE", whole)
    monkeypatch.setattr(data_module, "Epochs", lambda *given: used.append(type(given[0])) or epochs(*given))
    result = run(toy_settings("model=metanir_walks", "model.dim=16", "trainer.max_epochs=1"), tmp_path)
    assert set(used) == {sampler} and result["test"]["mrr"] > 0


def test_metanir_beats_counting_on_a_new_graph(tmp_path):
    def trained(*overrides):
        common = ["dataset=demo_inductive", "dataset.size=400", "logger=csv", "trainer=cpu", "test=false"]
        return run(compose([*common, *overrides]), tmp_path / overrides[0])

    floor, result = trained("model=frequency"), trained("model=metanir_walks", "trainer.max_epochs=3", "model.dim=16")
    assert result["valid"]["mrr"] > 1.15 * floor["valid"]["mrr"]
    assert result["valid_roles"]["mrr"] > 1.15 * floor["valid_roles"]["mrr"]
