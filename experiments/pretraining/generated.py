"""Made-up graphs of the kinds that public benchmarks lack: tables, dated events, and graphs that follow rules."""

import numpy as np
import torch
from numpy.random import Generator

from kgframework.facts import OBJECT, QUALIFIER, Facts, Graph
from kgframework.keys import fact_keys


def log_uniform(draw: Generator, low: float, high: float) -> float:
    return float(np.exp(draw.uniform(np.log(low), np.log(high))))


def zipf(draw: Generator, count: int, size, skew: float) -> np.ndarray:
    weights = np.arange(1, count + 1) ** -float(skew)
    return draw.choice(count, size, p=weights / weights.sum())


def to_graph(relation: np.ndarray, role: np.ndarray, entity: np.ndarray, values: np.ndarray | None = None) -> Graph:
    """`role` and `entity` have a row per fact, in which a negative entity is an absent slot."""
    whole = (entity >= 0).sum(1) >= 2
    relation, role, entity = relation[whole], role[whole], entity[whole]
    filled = entity >= 0
    place = filled.cumsum(1)[filled] - 1
    used, ids = np.unique(entity[filled], return_inverse=True)
    columns = relation, filled.sum(1), role[filled], np.where(place > OBJECT, QUALIFIER, place), ids
    facts = Facts(*(torch.tensor(column, dtype=torch.long) for column in columns))
    facts = facts[torch.tensor(np.unique(fact_keys(facts).numpy(), return_index=True)[1])]
    numbers = None if values is None else torch.tensor(values[used], dtype=torch.float64)
    return Graph(facts, len(used), int(relation.max()) + 1, int(role.max()) + 1, values=numbers)


def table(draw: Generator, dirty: bool = True) -> Graph:
    """Each column is drawn anew, follows from one or two earlier ones, or is a number that goes with an earlier one.
    Some tables have empty cells, wrong cells and typos."""
    rows, width = int(log_uniform(draw, 60, 6000)), int(log_uniform(draw, 3, 22))
    columns, numeric = [], []
    for _ in range(width):
        way = draw.choice(["free", "function", "likely", "pair", "number"], p=[0.2, 0.33, 0.2, 0.12, 0.15])
        levels, skew = int(log_uniform(draw, 2, max(rows / 3, 8))), draw.uniform(0, 1.3)
        cells = zipf(draw, levels, rows, skew)
        if columns and way != "free":
            one, other = (np.unique(columns[i], return_inverse=True)[1] for i in draw.integers(len(columns), size=2))
            if way == "pair":
                one = np.unique(one * rows + other, return_inverse=True)[1]
            if way == "number":
                signal = one / (one.max() + 1) if draw.random() < 0.6 else draw.random(one.max() + 1)[one]
                cells = ((signal + draw.normal(0, log_uniform(draw, 0.003, 0.3), rows)) * levels).round().astype(int)
                cells -= cells.min()
            else:
                choices = 1 if way != "likely" else int(log_uniform(draw, 2, 12))
                options = zipf(draw, levels, (one.max() + 1, choices), skew)
                if way == "function" and draw.random() < 0.3:
                    options = draw.permutation(len(options))[:, None]
                follows = draw.random(rows) < (1 if draw.random() < 0.6 else draw.uniform(0.5, 1))
                cells = np.where(follows, options[one, zipf(draw, choices, rows, draw.uniform(0.5, 2))], cells)
        columns.append(cells)
        numeric.append(way == "number" or draw.random() < 0.2)
    cells = np.stack(columns, axis=1)
    wrong, typos, empty = (log_uniform(draw, 0.002, top) * (draw.random() < 0.6) for top in (0.05, 0.05, 0.4))
    wrong, typos = wrong * dirty, typos * dirty
    cells = np.where(draw.random(cells.shape) < wrong, draw.permuted(cells, axis=0), cells)
    size = cells.max() + 1
    cells = np.where(draw.random(cells.shape) < typos, size + draw.integers(rows, size=cells.shape), cells)
    size += rows
    role = np.broadcast_to(np.arange(width), cells.shape)
    entity = np.where(draw.random(cells.shape) < empty * 2 * draw.random(width), -1, role * size + cells)
    values = np.where(np.array(numeric)[:, None] & (np.arange(size) < size - rows), np.arange(size), np.nan)
    return to_graph(np.zeros(rows, int), role, entity, values.flatten())


def events(draw: Generator) -> Graph:
    """Who did what to whom, and when. Pairs of actors meet in bursts, answer each other, and draw in their allies."""
    count = int(log_uniform(draw, 3000, 60000))
    actors, kinds = int(count / log_uniform(draw, 5, 40)), int(log_uniform(draw, 4, 200))
    days, groups = int(log_uniform(draw, 30, 1500)), max(int(actors / log_uniform(draw, 10, 100)), 2)
    skew, abroad, size = draw.uniform(0.7, 1.4), draw.uniform(0.15, 0.6), max(actors // groups, 2)

    def members(group: np.ndarray) -> np.ndarray:
        return group * size + zipf(draw, size, len(group), skew)

    pairs = int(count / log_uniform(draw, 2, 10))
    home, allies = zipf(draw, groups, pairs, draw.uniform(0.5, 1.1)), zipf(draw, groups, (groups, 8), 0.8)
    away = np.where(draw.random(pairs) < abroad, allies[home, zipf(draw, 8, pairs, 1)], home)
    ends = np.stack([members(home), members(away)], axis=1)
    bursts = int(count / log_uniform(draw, 1.5, 6))
    pair, start = zipf(draw, pairs, bursts, draw.uniform(0.3, 0.8)), draw.random(bursts) * days
    era = draw.random(groups * size) * days  # some actors are in the news for a while only
    brief = (draw.random(groups * size) < draw.uniform(0, 0.6))[ends[pair, 0]]
    start = np.where(brief, era[ends[pair, 0]] + draw.normal(0, days * log_uniform(draw, 0.01, 0.2), bursts), start)
    spread = days * log_uniform(draw, 0.001, 0.03) * draw.lognormal(0, 1, bursts)

    burst = zipf(draw, bursts, count, draw.uniform(0.2, 0.6))
    day = (start[burst] + draw.laplace(0, spread[burst])).astype(int) % days
    who = ends[pair[burst]]
    who[:, 1] = np.where(draw.random(count) < draw.uniform(0, 0.3), members(who[:, 1] // size), who[:, 1])
    related, kind_skew = zipf(draw, kinds, (kinds, 6), 1), draw.uniform(0.8, 1.4)
    habit = zipf(draw, kinds, (groups * size, 4), kind_skew)[ends[pair, draw.integers(2)], zipf(draw, 4, bursts, 1)]
    kind = np.where(draw.random(bursts) < draw.uniform(0.2, 0.8), habit, zipf(draw, kinds, bursts, kind_skew))[burst]
    kind = np.where(draw.random(count) < draw.uniform(0.3, 0.8), related[kind, zipf(draw, 6, count, 1)], kind)
    who = np.where((draw.random(count) < draw.uniform(0, 0.5))[:, None], who[:, ::-1], who)
    mirror = np.where(draw.random(kinds) < 0.5, np.arange(kinds), related[:, 0])
    answered = draw.random(count) < (draw.random(kinds) * (draw.random(kinds) < draw.uniform(0, 0.6)))[kind]
    kind, day = np.concatenate([kind, mirror[kind[answered]]]), np.concatenate([day, day[answered]])
    who = np.concatenate([who, who[answered, ::-1]])
    role = np.stack([2 * kind + 1, 2 * kind + 2, 0 * kind], axis=1)
    values = np.concatenate([np.arange(days), np.full(groups * size, np.nan)])
    return to_graph(kind, role, np.column_stack([who + days, day]), values)


def ruled(draw: Generator) -> Graph:
    """Triples between typed entities. A relation is drawn anew, or copies, inverts or composes earlier ones in part.
    Types range from a single hub to many entities, so the graph may be a few stars, sparse or dense."""
    entities, types = int(log_uniform(draw, 100, 3000)), int(log_uniform(draw, 2, 10))
    sizes = np.array([int(log_uniform(draw, 1, largest)) for largest in [draw.choice([4, entities, entities])] * types])
    sizes[0] = entities
    first, relations = sizes.cumsum() - sizes, []
    for _ in range(int(log_uniform(draw, 4, 40))):
        way = draw.choice(["free", "copy", "inverse", "chain"], p=[0.35, 0.25, 0.2, 0.2]) if relations else "free"
        if way == "free":
            one, other = draw.choice(types, p=sizes / sizes.sum()), draw.integers(types)
            heads = np.repeat(np.arange(sizes[one]), 1 + draw.poisson(draw.choice([0, 0, 0.3, 2]), sizes[one]))
            tails = zipf(draw, sizes[other], len(heads), draw.uniform(0, 2))
            tails = np.where(draw.random(len(heads)) < draw.random(), (heads // 8 + tails % 3) % sizes[other], tails)
            pairs = np.stack([heads + first[one], tails + first[other]], axis=1)
        else:
            pairs = relations[draw.integers(len(relations))][:, :: -1 if way == "inverse" else 1]
        if way == "chain":
            second = relations[draw.integers(len(relations))][:, :: draw.choice([-1, 1])]
            onward = np.full(sizes.sum(), -1)
            onward[second[:, 0]] = second[:, 1]
            pairs = np.stack([pairs[:, 0], onward[pairs[:, 1]]], axis=1)
        pairs = pairs[(pairs.min(1) >= 0) & (draw.random(len(pairs)) < draw.uniform(0.2, 1.1))]
        if draw.random() < 0.2:  # two relations that exclude each other
            half = (draw.random(sizes.sum()) < draw.uniform(0.3, 0.7))[pairs[:, 0]]
            relations += [pairs[half]] if half.any() else []
            pairs = pairs[~half]
        noisy = draw.random(len(pairs)) < log_uniform(draw, 0.01, 0.3)
        pairs = np.stack([pairs[:, 0], np.where(noisy, draw.permutation(pairs[:, 1]), pairs[:, 1])], axis=1)
        relations += [pairs] if len(pairs) else []
    relation = np.repeat(np.arange(len(relations)), [len(pairs) for pairs in relations])
    return to_graph(relation, 2 * relation[:, None] + np.arange(2), np.concatenate(relations))


def stars(draw: Generator) -> Graph:
    """A table as triples: each row is an entity that is linked to a few hubs. A relation holds for most rows of some
    kinds and for few of the others, and leads to one hub or to one that goes with the row's kind."""
    rows, kinds, hubs = int(log_uniform(draw, 60, 1200)), int(draw.integers(1, 7)), int(log_uniform(draw, 2, 20))
    kind, busy, relations = (
        zipf(draw, kinds, rows, draw.uniform(0, 1.5)),
        draw.beta(*(log_uniform(draw, *span) for span in [(0.7, 4), (0.1, 0.7)]), rows),
        [],
    )
    for _ in range(int(log_uniform(draw, 4, 16))):
        suits = np.where(draw.random(kinds) < draw.uniform(0.3, 1.2), draw.uniform(0.6, 1.2), draw.choice([0, 0, 0.05]))
        leaves = np.flatnonzero(draw.random(rows) < suits[kind] * busy)
        hub = zipf(draw, hubs, draw.choice([1, 1, kinds]), 1.5)
        pairs = np.stack([leaves + hubs, hub[kind[leaves] % len(hub)]], axis=1)
        relations.append(pairs[:, :: draw.choice([-1, 1])])
    relation = np.repeat(np.arange(len(relations)), [len(pairs) for pairs in relations])
    return to_graph(relation, 2 * relation[:, None] + np.arange(2), np.concatenate(relations))
