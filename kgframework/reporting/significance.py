"""A paired bootstrap test of MRR. It draws whole facts, because the queries of one fact succeed and fail together."""

import csv
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kgframework.errors import UserError
from kgframework.runs import RANKS, FinishedRun

DRAWS = 4999


class Difference(NamedTuple):
    value: float
    low: float  # the ends of the 95% interval
    high: float
    p: float  # two-sided, adjusted for the number of pairs


def by_fact(run: FinishedRun) -> tuple[np.ndarray, np.ndarray]:
    """[F] For each test fact, the sum of its reciprocal ranks and the number of its queries."""
    path = run.folder / RANKS
    try:
        with path.open(encoding="utf-8", newline="") as file:
            fact, rank = zip(*((int(row["fact"]), float(row["rank"])) for row in csv.DictReader(file)), strict=True)
        sums, queries = np.bincount(fact, np.reciprocal(rank)), np.bincount(fact)
    except (OSError, ValueError, KeyError, TypeError, csv.Error):
        raise UserError(f"{path} is missing or damaged.") from None
    if len(rank) != run.metrics["test/queries"] or not np.isclose(sums.sum() / len(rank), run.metrics["test/mrr"]):
        raise UserError(f"{path} does not agree with its result.json.")
    return sums, queries


def paired_test(sums: np.ndarray, queries: np.ndarray, pairs: Sequence[tuple[int, int]]) -> list[Difference]:
    """For each pair of models, the first one's MRR less the second's. `sums` [models, F] and `queries` [F] as above."""
    random, facts = np.random.default_rng(0), len(queries)
    drawn = np.empty((DRAWS, len(sums)))
    for mrr in drawn:
        times = np.bincount(random.integers(facts, size=facts), minlength=facts)  # how often each fact is drawn
        mrr[:] = sums @ times / (queries @ times)
    first, second = np.array(pairs).T
    observed = (sums[first] - sums[second]).sum(1) / queries.sum()
    differences = drawn[:, first] - drawn[:, second]
    low, high = np.quantile(differences, [0.025, 0.975], axis=0)
    # Centred on the observed difference, the draws show what chance alone would give.
    p = (1 + (np.abs(differences - observed) >= np.abs(observed)).sum(0)) / (1 + DRAWS)
    return [Difference(*values) for values in np.stack([observed, low, high, holm(p)], axis=1).tolist()]


def holm(p: np.ndarray) -> np.ndarray:
    """Holm's adjustment, which bounds the chance of any false finding among all the tests.

    >>> holm(np.array([0.04, 0.01, 0.03])).tolist()
    [0.06, 0.03, 0.06]
    """
    order = p.argsort()
    adjusted = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return adjusted[order.argsort()]
