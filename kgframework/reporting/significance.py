"""A paired test of MRR that resamples test facts and seeds.

Facts are drawn whole, because the queries of one fact succeed and fail together.
"""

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


def paired_test(rows: Sequence[np.ndarray], queries: np.ndarray, pairs: Sequence[tuple[int, int]]) -> list[Difference]:
    """For each pair of rows, the first one's MRR less the second's. A row [seeds, F] has each seed's sums `by_fact`."""
    random, facts = np.random.default_rng(0), len(queries)
    sums, of_seeds = np.array([row.mean(0) for row in rows]), [row.sum(1) / queries.sum() for row in rows]
    drawn = np.empty((DRAWS, len(sums)))
    for mrr in drawn:
        times = np.bincount(random.integers(facts, size=facts), minlength=facts)  # how often each fact is drawn
        mrr[:] = sums @ times / (queries @ times)
    first, second = np.array(pairs).T
    observed = (sums[first] - sums[second]).sum(1) / queries.sum()
    differences = drawn[:, first] - drawn[:, second]
    differences += np.stack([_other_seeds([of_seeds[row] for row in pair], random) for pair in pairs], axis=1)
    low, high = np.quantile(differences, [0.025, 0.975], axis=0)
    # Centred on the observed difference, the draws show what chance alone would give.
    p = (1 + (np.abs(differences - observed) >= np.abs(observed)).sum(0)) / (1 + DRAWS)
    return [Difference(*values) for values in np.stack([observed, low, high, holm(p)], axis=1).tolist()]


def _other_seeds(rows: list[np.ndarray], random: np.random.Generator) -> np.ndarray:
    """[DRAWS] How far other seeds would move the difference between two rows, given the MRR of each of their seeds.

    The draws follow Student's t with Welch's degrees of freedom. Drawing from the few seeds themselves would understate
    their spread, since no mean could then lie outside them.
    """
    errors = [(mrr.var(ddof=1) / len(mrr), len(mrr) - 1) for mrr in rows if len(mrr) > 1 and np.ptp(mrr)]
    if not errors:
        return np.zeros(DRAWS)
    variance, freedom = np.array(errors).T
    return np.sqrt(variance.sum()) * random.standard_t(variance.sum() ** 2 / (variance**2 / freedom).sum(), DRAWS)


def holm(p: np.ndarray) -> np.ndarray:
    """Holm's adjustment, which bounds the chance of any false finding among all the tests.

    >>> holm(np.array([0.04, 0.01, 0.03])).tolist()
    [0.06, 0.03, 0.06]
    """
    order = p.argsort()
    adjusted = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return adjusted[order.argsort()]
