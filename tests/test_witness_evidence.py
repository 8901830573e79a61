"""Witness's evidence, against loops over plain Python facts."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import permutations, product

import pytest
import torch
from toys import to_facts, to_rows, toy_dataset

from kgframework.facts import Graph
from kgframework.models.witness import evidence
from kgframework.models.witness import paths as kinds
from kgframework.models.witness.anchors import Anchors
from kgframework.models.witness.evidence import NEARBY, OUT, Budget, Evidence
from kgframework.models.witness.lookups import CELL, Lookups
from kgframework.models.witness.order import Order
from kgframework.models.witness.paths import direct, long_walks, nearby, walks
from kgframework.models.witness.profiles import DROPOUT, RIDGE, Profiles
from kgframework.models.witness.role_fit import RoleFit
from kgframework.models.witness.squares import squares
from kgframework.tensors import NONE

UNCAPPED = 4096
BUDGET = Budget(shortlist=16, fanout=4, trials=100, squares=16, reach=64, lookups=16)


def left_out(seed):
    """A graph with no hub, each of its slots as a query without its own fact, and those as (fact, place)."""
    graph = toy_dataset(seed, entities=16, arities=(2, 2, 3), sizes=(24, 1, 1)).train
    facts = graph.facts
    assert graph.index.links.count.max() <= NEARBY
    queries, slots = facts.queries(torch.arange(facts.slots))
    places = list(zip(facts.fact[slots].tolist(), facts.position[slots].tolist(), strict=True))
    return graph, Anchors.of(queries, graph, facts.fact[slots], trail=6), places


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

    paths = direct(graph.index, asked, nearby(graph.index, asked, NEARBY))
    found = sorted(listed(paths, Evidence(graph, BUDGET).stats.rates(asked, paths)[:, 0].tolist()))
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
            if fact({hidden: candidate}) in (None, without[row]):
                siblings[row, candidate] = max(siblings[row, candidate], len(others))
                for other, answer in product(others, range(5)):
                    three = {hidden: candidate, side: other}, {hidden: answer, side: other}, {hidden: answer}
                    if not {None, int(without[row])} & set(map(fact, three)):
                        expected.append((candidate, list(map(fact, three))))
    assert len(expected) > 50
    assert sorted(zip(found.candidate.tolist(), found.facts.tolist(), strict=True)) == sorted(expected)
    torch.testing.assert_close(found.measures[2].expm1(), siblings)
    assert found.measures[4].expm1().sum() == pytest.approx(len(expected))


def test_a_query_gets_no_path_from_its_own_fact():
    graph, asked, _ = left_out(0)
    paths = Evidence(graph, BUDGET).paths(asked)
    assert len(paths.row) and not (paths.facts == asked.without[paths.row, None]).any()


def test_a_hub_gives_no_more_paths_as_it_grows():
    def paths_of_hub(spokes):
        rows = [(0, [(0, 0), (1, e)]) for e in range(2, spokes)] + [(1, [(2, e), (3, 1)]) for e in range(2, spokes)]
        graph = Graph(to_facts(rows), spokes, 2, 4)
        asked = Anchors.of([graph.facts.query(torch.tensor([1]), 2)], graph)
        return len(direct(graph.index, asked, nearby(graph.index, asked, NEARBY)).row) + len(
            walks(graph.index, asked, 16).row
        )

    assert 0 < paths_of_hub(5000) < 1.2 * paths_of_hub(200)


def test_role_fit_favours_those_who_lack_a_role_that_their_like_have_once():
    people, born, works = range(2, 22), (0, 1), (2, 3)
    rows = [(1, list(zip(works, (person, 0), strict=True))) for person in people]
    rows += [(0, list(zip(born, (person, 1), strict=True))) for person in people[1:]]
    fit, role = RoleFit(Graph(to_facts(rows), 22, 2, 4).index), torch.tensor([born[0]])
    times, chance, *_ = fit.of(role, torch.arange(22)).T
    torch.testing.assert_close(fit.means(role)[0], chance)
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
        listed = Evidence(graph, Budget(16, UNCAPPED, 100, UNCAPPED, 64, 64)).gather(Anchors.of(queries, graph))
        by_entity = listed.entity.argsort(1)[:, entity]
        kept = [n for n, name in enumerate(BUDGET.features) if "rank" not in name]  # rounding decides among ties
        return listed.inputs.features[..., kept][torch.arange(len(by_entity))[:, None], by_entity]

    torch.testing.assert_close(features(entity, role), features(torch.arange(16), torch.arange(7)), atol=1e-3, rtol=0)


@pytest.mark.parametrize("seed", range(2))
def test_long_walks_match_loops(seed):
    graph, asked, places = left_out(seed)
    out, expected = defaultdict(list), Counter()
    for fact, (_, pairs) in enumerate(to_rows(graph.facts)):
        for (_, source), (_, target) in permutations(pairs, 2):
            out[source].append((fact, target))

    def follow(row, visited, facts, chance):
        chance /= max(len(out[visited[-1]]) - bool(facts), 1)
        for fact, target in out[visited[-1]] if chance >= 1 / 101 and len(facts) < 6 else []:
            if fact not in (places[row][0], *facts[-1:]) and target not in (visited[0], visited[-2:][0]):
                expected[row, target, (*facts, fact)] += chance * (len(facts) >= 2)
                follow(row, [*visited, target], [*facts, fact], chance)

    for row, start in enumerate(asked.anchor[:, 0].tolist()):
        follow(row, [start], [], 1.0)
    paths, found = long_walks(graph.index, asked, 101), Counter()
    for *key, weight in listed(paths, paths.weight.tolist()):
        found[tuple(key)] += weight
    assert len(found) > 100 and dict(found) == pytest.approx(dict(+expected))


def test_look_ups_count_the_other_rows_that_share_a_cell():
    graph = toy_dataset(entities=6, arities=(4,), sizes=(80, 1, 1)).train
    facts, rows = graph.facts, [[entity for _, entity in pairs] for _, pairs in to_rows(graph.facts)]
    asked = Anchors.of([facts.query(facts.start + 3, 4)], graph, without=torch.arange(len(rows)))
    votes, _ = Lookups(graph, traits=0).votes(graph, asked, asked.known_answers(graph), UNCAPPED)
    expected = []
    for (number, row), column in product(enumerate(rows), range(3)):
        known = {other[3] for other in rows if other[:3] == row[:3] and other != row}
        counts = Counter(o[3] for o in rows if o != row and o[column] == row[column] and o[3] not in known)
        expected += [(number, answer, count, counts.total()) for answer, count in counts.items()]
    columns = votes.row, votes.candidate, votes.count, votes.total
    assert (votes.kind == CELL).all() and sorted(zip(*(c.tolist() for c in columns), strict=True)) == sorted(expected)


def test_one_row_is_enough_where_a_column_settles_another():
    jobs = [(city, job) for city in range(30) for job in (city % 7, 7 + city % 5)]
    graph = Graph(to_facts([(0, [(0, city), (1, 30 + city // 2), (2, 60 + job)]) for city, job in jobs]), 80, 1, 3)
    asked = Anchors.of([graph.facts.query(torch.tensor([1]), 3)], graph, without=torch.tensor([0]))
    votes, _ = Lookups(graph, traits=0).votes(graph, asked, asked.known_answers(graph), 16)
    best, second = votes.probability.topk(2).indices
    assert (votes.candidate[best], votes.count[best]) == (30, 1)
    assert votes.probability[best] > 0.9 > 0.1 > votes.probability[second]


def test_a_profile_is_the_ridge_regression_on_the_items_of_other_roles():
    graph = toy_dataset(entities=14, arities=(2, 2, 2), sizes=(150, 1, 1)).train
    held = defaultdict(set)
    for _, pairs in to_rows(graph.facts):
        for (role, entity), (_, target) in permutations(pairs, 2):
            held[role, None].add(entity)
            held[role, target].add(entity)
    items = [item for item, holders in held.items() if item[1] is None or len(holders) > 2]
    table = torch.tensor([[entity in held[item] for item in items] for entity in range(14)]).float()
    profiles, everyone = Profiles(graph.index), torch.arange(14)
    for role, target in [(0, None), next(item for item in items if item[0] == 3 and item[1] is not None)]:
        x, y = table[:, [item[0] != role for item in items]], table[:, items.index((role, target))]
        expected = x @ torch.linalg.solve(x.T @ x + (RIDGE + DROPOUT * x.sum(0)).diag(), x.T @ y)
        item = profiles.role(torch.tensor([role]))
        if target is not None:
            link_type = graph.index.links.type_of(torch.tensor([role]), torch.tensor([role ^ 1]))
            item = profiles.trait(graph.index, link_type, torch.tensor([target]))
        torch.testing.assert_close(profiles.predict(everyone, item), expected, atol=1e-4, rtol=0)


def test_timed_paths_take_the_nearest_facts_also_for_a_day_that_no_fact_holds():
    rows = [(0, [(0, 200), (1, 201 + day), (2, day)]) for day in range(0, 200, 2)]
    values = torch.cat([torch.arange(200.0), torch.full((201,), torch.nan)]).double()
    graph = Graph(to_facts(rows), 401, 1, 3, values=values)
    query = to_facts([(0, [(0, 200), (1, 0), (2, 101)])]).query(torch.tensor([1]), 3)
    order, asked = Order.of(graph), Anchors.of([query], graph)
    paths = order.timed(graph, asked, order.around(graph, asked))
    assert sorted(paths.candidate.tolist()) == [201 + day for day in range(70, 134, 2)]
    assert set(paths.candidate[paths.weight.topk(2).indices].tolist()) == {301, 303}


def test_offsets_lead_to_the_value_at_the_usual_distance():
    rows = [(0, [(0, 100 + year), (1, year), (2, year + 4)]) for year in range(0, 90, 2)]
    values = torch.cat([torch.arange(100.0), torch.full((100,), torch.nan)]).double()
    graph = Graph(to_facts(rows), 200, 1, 3, values=values)
    query = to_facts([(0, [(0, 199), (1, 50), (2, 0)])]).query(torch.tensor([2]), 3)
    assert set(Order.of(graph).offsets(graph, Anchors.of([query], graph)).candidate.tolist()) == {54}


def test_a_fact_that_is_left_out_does_not_vouch_for_its_own_patterns():
    graph, asked, _ = left_out(0)
    stats = (reader := Evidence(graph, BUDGET)).stats
    paths = reader.paths(asked)
    right = paths.candidate == asked.own_answer(graph)[paths.row]
    key = list(zip(asked.role[paths.row].tolist(), paths.pattern.tolist(), strict=True))
    rows_right = defaultdict(set)
    for number in right.nonzero().flatten().tolist():
        rows_right[key[number]].add(int(paths.row[number]))
    alone = right & torch.tensor([len(rows_right[own]) == 1 for own in key])
    assert alone.any() and stats.rates(asked, paths)[alone, 0].max() > 0.2
    assert stats.rates(asked, paths, paths)[alone, 0].max() <= 0.05 / 3 + 1e-6


def test_a_pool_of_the_entities_with_evidence_scores_as_a_row_over_all_does(monkeypatch):
    dataset = toy_dataset(entities=400, sizes=(900, 20, 1))
    queries, slots = dataset.valid.facts.queries(torch.arange(dataset.valid.facts.slots))
    asked, wanted = Anchors.of(queries, dataset.train), dataset.valid.facts.entity[slots]
    whole = Evidence(dataset.train, BUDGET).gather(asked, include=wanted)
    monkeypatch.setattr(evidence, "FEW_ENTITIES", 0)
    some = Evidence(replace(dataset.train), BUDGET).gather(asked, include=wanted)
    assert some.prior.shape[1] < 300 and (some.entity == wanted[:, None]).any(1).all()
    spread, expected = (listed.pool.spread(listed.prior).clamp_min(OUT / 2) for listed in (some, whole))
    torch.testing.assert_close(spread, expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(some.inputs.prior[:, :8], whole.inputs.prior[:, :8], atol=1e-4, rtol=0)
