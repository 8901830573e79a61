"""Witness's evidence, against loops over plain Python facts."""

from collections import Counter, defaultdict
from itertools import permutations, product

import pytest
import torch
from toys import to_facts, to_rows, toy_dataset

from kgframework.facts import Graph
from kgframework.models.witness import paths as kinds
from kgframework.models.witness.evidence import Evidence
from kgframework.models.witness.paths import NONE, Anchors, Paths, direct, nearby, repeats, walks
from kgframework.models.witness.rule_stats import RuleStats, role_fit
from kgframework.models.witness.squares import squares

UNCAPPED = 4096


def left_out(seed):
    """A graph with no hub, each of its slots as a query without its own fact, and those as (fact, place)."""
    graph = toy_dataset(seed, entities=16, arities=(2, 2, 3), sizes=(24, 1, 1)).train
    facts = graph.facts
    assert graph.index.links.count.max() <= kinds.NEARBY
    queries, slots = facts.queries(torch.arange(facts.slots))
    places = list(zip(facts.fact[slots].tolist(), facts.position[slots].tolist(), strict=True))
    return graph, Anchors.of(queries, graph, without=facts.fact[slots]), places


def naive_direct(rows, own, place):
    """(candidate, fact, pattern) for each other fact that holds a visible entity."""
    pairs = rows[own][1]
    visible = pairs[:place] + pairs[place + 1 :]
    for fact, (_, theirs) in enumerate(rows):
        met = tuple(sorted((ours, role) for ours, e in visible for role, entity in theirs if e == entity))
        for role, entity in theirs:
            if met and fact != own and entity not in [e for _, e in visible]:
                yield entity, fact, (pairs[place][0], met, role)


def listed(paths, *columns):
    trails = [tuple(fact for fact in trail[::-1] if fact != NONE) for trail in paths.facts.tolist()]
    return list(zip(paths.row.tolist(), paths.candidate.tolist(), trails, *columns, strict=True))


@pytest.mark.parametrize("seed", range(3))
def test_direct_paths_and_their_rule_stats_match_loops(seed):
    graph, asked, places = left_out(seed)
    rows, expected, right, tried = to_rows(graph.facts), [], Counter(), Counter()
    for row, (own, place) in enumerate(places):
        relation, pairs = rows[own]
        for candidate, fact, pattern in naive_direct(rows, own, place):
            expected.append((row, candidate, (fact,), pattern))
            made = [*pairs[:place], (pairs[place][0], candidate), *pairs[place + 1 :]]
            right[pattern] += made == pairs
            tried[pattern] += made == pairs or (relation, made) not in rows
    expected = sorted((*path, (right[pattern] + 0.05) / (tried[pattern] + 3)) for *path, pattern in expected)

    paths = direct(graph.index, asked, nearby(graph.index, asked))
    found = sorted(listed(paths, RuleStats(graph, fanout=4, trials=100).rates(asked, paths)[:, 0].tolist()))
    assert sum(right.values()) and [path[:3] for path in found] == [path[:3] for path in expected]
    assert [path[3] for path in found] == pytest.approx([path[3] for path in expected])


@pytest.mark.parametrize("seed", range(2))
def test_walks_match_loops(seed):
    graph, asked, places = left_out(seed)
    rows, out, expected = to_rows(graph.facts), defaultdict(list), []
    for fact, (_, pairs) in enumerate(rows):
        for (role, source), (other, target) in permutations(pairs, 2):
            out[source].append((fact, (role, other), target))
    for row, (own, place) in enumerate(places):
        pairs = rows[own][1]
        for role, start in pairs[:place] + pairs[place + 1 :]:
            answering = role, pairs[place][0]
            for f, first, middle in out[start]:
                for g, second, far in out[middle] if f != own else []:
                    if g in (own, f):
                        continue
                    expected.append((row, far, (f, g), kinds.CHAIN))
                    for h, third, end in out[far]:
                        if h not in (own, g) and second == first[::-1] and far != start and third == answering:
                            expected.append((row, end, (f, g, h), kinds.LIKE_ASKER))
                        if h not in (own, g) and first == answering and third == second[::-1] and end != middle:
                            expected.append((row, end, (f, g, h), kinds.LIKE_ANSWER))
    paths = walks(graph.index, asked, UNCAPPED)
    assert len({path[3] for path in expected}) == 3
    assert sorted(listed(paths, paths.kind.tolist())) == sorted(expected)


@pytest.mark.parametrize("seed", range(3))
def test_squares_match_loops(seed):
    dataset = toy_dataset(seed, entities=5, arities=(2, 3, 3), sizes=(120, 12, 1))
    graph, held = dataset.train, dataset.valid.facts
    queries, slots = held.queries(torch.arange(held.slots))
    without = torch.randint(len(graph.facts), slots.shape, generator=torch.Generator().manual_seed(seed))
    asked, shortlist = Anchors.of(queries, graph, without), torch.arange(5).expand(len(slots), -1)
    found = squares(graph.index, asked, shortlist, UNCAPPED)

    number = {(relation, *(e for _, e in pairs)): n for n, (relation, pairs) in enumerate(to_rows(graph.facts))}
    expected, siblings = [], torch.zeros(len(slots), 5)

    def fact(changes):
        return number.get((relation, *(changes.get(slot, e) for slot, (_, e) in enumerate(pairs))))

    for row, slot in enumerate(slots):
        (relation, pairs), hidden = to_rows(held)[held.fact[slot]], int(held.position[slot])
        for candidate, side in product(range(5), set(range(len(pairs))) - {hidden}):
            others = [e for e in range(5) if fact({hidden: candidate, side: e}) not in (None, without[row])]
            if fact({hidden: candidate}) is None:
                siblings[row, candidate] = max(siblings[row, candidate], len(others))
                for other, answer in product(others, range(5)):
                    three = {hidden: candidate, side: other}, {hidden: answer, side: other}, {hidden: answer}
                    if not {None, int(without[row])} & set(map(fact, three)):
                        expected.append((candidate, list(map(fact, three))))
    assert len(expected) > 50
    assert sorted(zip(found.candidate.tolist(), found.facts.tolist(), strict=True)) == sorted(expected)
    torch.testing.assert_close(found.measures[..., 2].expm1(), siblings)
    assert found.measures[..., 4].expm1().sum() == pytest.approx(len(expected))


def test_a_query_gets_no_path_from_its_own_fact():
    graph, asked, _ = left_out(0)
    paths = Paths.cat(
        [repeats(asked), direct(graph.index, asked, nearby(graph.index, asked)), walks(graph.index, asked, 16)]
    )
    assert len(paths.row) and not (paths.facts == asked.without[paths.row, None]).any()


def test_a_hub_gives_no_more_paths_as_it_grows():
    def paths_of_hub(spokes):
        rows = [(0, [(0, 0), (1, e)]) for e in range(2, spokes)] + [(1, [(2, e), (3, 1)]) for e in range(2, spokes)]
        graph = Graph(to_facts(rows), spokes, 2, 4)
        asked = Anchors.of([graph.facts.query(torch.tensor([1]), 2)], graph)
        return len(direct(graph.index, asked, nearby(graph.index, asked)).row) + len(walks(graph.index, asked, 16).row)

    assert 0 < paths_of_hub(5000) < 1.2 * paths_of_hub(200)


def test_role_fit_favours_those_who_lack_a_role_that_their_like_have_once():
    people, born, works = range(2, 22), (0, 1), (2, 3)
    rows = [(1, list(zip(works, (person, 0), strict=True))) for person in people]
    rows += [(0, list(zip(born, (person, 1), strict=True))) for person in people[1:]]
    times, chance, *_ = role_fit(Graph(to_facts(rows), 22, 2, 4).index, born[0]).T
    assert times.tolist() == [0, 0, 0] + [1] * 19
    assert chance[2] > 10 * max(chance[:2].max(), chance[3:].max())


def test_the_evidence_names_no_id():
    dataset = toy_dataset(1, entities=16, arities=(2, 2, 3), sizes=(24, 6, 1))
    entity, role = torch.randperm(16), torch.randperm(7)

    def features(entity, role):
        def renamed(facts):
            return to_facts([(r, [(int(role[p]), int(entity[e])) for p, e in pairs]) for r, pairs in to_rows(facts)])

        graph, asked = Graph(renamed(dataset.train.facts), 16, 3, 7), renamed(dataset.valid.facts)
        queries, _ = asked.queries(torch.arange(asked.slots))
        listed = Evidence(graph, 16, UNCAPPED, 100, UNCAPPED).gather(Anchors.of(queries, graph), None)
        by_entity = listed.entity.argsort(1)[:, entity]
        return listed.inputs.features[torch.arange(len(by_entity))[:, None], by_entity]

    torch.testing.assert_close(features(entity, role), features(torch.arange(16), torch.arange(7)), atol=1e-3, rtol=0)
