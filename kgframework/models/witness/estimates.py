"""Estimates of numbers and dates, with intervals.

Every path from a query to a value is an estimate, once it is moved by the offset that its pattern usually has from the
truth: a death lies some 70 years after the birth. A query gets the median of these, weighted by how close each pattern
has come. Offsets are measured on half of the role's facts, each left out in turn, and intervals on the others.
"""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from kgframework.facts import Graph
from kgframework.models.witness.anchors import Anchors
from kgframework.models.witness.evidence import Evidence
from kgframework.models.witness.order import Order
from kgframework.models.witness.paths import OFFSET, Paths
from kgframework.tensors import NONE, Groups, locate

COVERAGE = 0.8
TRIALS = 2048
FEWEST = 5  # queries on which a pattern must have been tried
DOUBT = 6  # as many queries' worth of the role's own error is added to a pattern's


def medians(group: Tensor, groups: int, values: Tensor, weights: Tensor | None = None) -> Tensor:
    """[groups] The weighted median of the `values` of each group. No group may be empty.

    >>> medians(torch.tensor([0, 0, 0, 1]), 2, torch.tensor([9.0, 1, 2, 5]))
    tensor([2., 5.])
    """
    order = values.argsort()
    parts = Groups.of(group[order], groups)
    order = order[parts.members]
    weights = torch.ones_like(values) if weights is None else weights
    below = (weights / weights.new_zeros(groups).index_add_(0, group, weights)[group])[order].double().cumsum(0)
    return values[order[torch.searchsorted(below, torch.arange(groups, device=group.device) + 0.5 - 1e-6)]]


@dataclass(frozen=True, eq=False)
class PatternValues:
    """For each query and pattern, the median of the values that its paths end at."""

    row: Tensor
    pattern: Tensor
    value: Tensor


class Estimator:
    """Of the values of one role. Amounts that span orders of magnitude, such as areas, are estimated by their logs."""

    def __init__(self, evidence: Evidence, role: int) -> None:
        graph = evidence.graph
        assert graph.values is not None
        facts, index = graph.facts, graph.index
        slots = index.shuffled.slots[index.by_role.start[role] :][: index.by_role.count[role]][:TRIALS]
        queries, slots = facts.queries(slots[graph.values[facts.entity[slots]].isfinite()])
        truth = graph.values[facts.entity[slots]]
        low, high = truth.quantile(truth.new_tensor([0.1, 0.9]))
        self.in_logs = bool(truth.min() > 0 and high > 8 * low)
        truth = truth.log() if self.in_logs else truth
        self.median = truth.median()
        self.error = (truth - self.median).abs().mean() + 1e-9

        found = self._by_pattern(graph, evidence.paths(Anchors.of(queries, graph, without=facts.fact[slots])))
        second = index.shuffled.rank[slots] % 2 == 1
        misses = []
        for half in (second, ~second):
            self._measure(found, truth, ~half)
            centre, scale = self._combine(found, len(truth))
            misses.append(((truth - centre) / scale)[half])
        self._measure(found, truth, torch.ones_like(second))
        tail = max((1 - COVERAGE) / 2 - 0.5 / len(truth), 0)
        self.bounds = torch.cat(misses).quantile(truth.new_tensor([tail, 1 - tail]))

    def _by_pattern(self, graph: Graph, paths: Paths) -> PatternValues:
        assert graph.values is not None
        value = graph.values[paths.candidate].log() if self.in_logs else graph.values[paths.candidate]
        # An offset's path ends at the nearest value that a fact holds, which in a trial is the truth itself.
        paths, value = paths[valued := (value.isfinite() & (paths.kind != OFFSET)).nonzero().squeeze(1)], value[valued]
        patterns, pattern = paths.pattern.unique(return_inverse=True)
        cells, cell = ((paths.row << 32) + pattern).unique(return_inverse=True)
        return PatternValues(cells >> 32, patterns[cells % 2**32], medians(cell, len(cells), value))

    def estimate(self, graph: Graph, paths: Paths, rows: int) -> Tensor:
        """[B, 3] The estimate, and the ends of an interval that holds the truth with the chance `COVERAGE`."""
        centre, scale = self._combine(self._by_pattern(graph, paths), rows)
        low, high = (centre + scale * bound for bound in self.bounds)
        ends = torch.stack([centre, low.minimum(centre), high.maximum(centre)], dim=1)
        return ends.exp() if self.in_logs else ends

    def _measure(self, found: PatternValues, truth: Tensor, used: Tensor) -> None:
        """Each pattern's offset and error, on the queries that are `used`."""
        kept = used[found.row]
        patterns, pattern, count = found.pattern[kept].unique(return_inverse=True, return_counts=True)
        miss = truth[found.row[kept]] - found.value[kept]
        offset = medians(pattern, len(count), miss)
        apart = (miss - offset[pattern]).abs().clamp_max(3 * self.error)
        doubt = DOUBT * used.float().mean()  # so that half of the queries give errors of the same size as all do
        error = (torch.zeros_like(offset).index_add_(0, pattern, apart) + doubt * self.error) / (count + doubt)
        useful = (count >= FEWEST) & (error < self.error)
        self.patterns, self.offset, self.errors = patterns[useful], offset[useful], error[useful]

    def _combine(self, found: PatternValues, rows: int) -> tuple[Tensor, Tensor]:
        """[B] each: the weighted median of the moved values and of the role's median, and the error to expect of it."""
        place = locate(self.patterns, found.pattern)
        place, everyone = place[kept := place != NONE], torch.arange(rows, device=place.device)
        row = torch.cat([everyone, found.row[kept]])
        value = torch.cat([self.median.expand(rows), found.value[kept] + self.offset[place]])
        error = torch.cat([self.error.expand(rows), self.errors[place]])
        centre = medians(row, rows, value, error**-4)
        return centre, torch.zeros_like(centre).scatter_reduce_(0, row, error, "amin", include_self=False)


def estimates(evidence: Evidence, asked: Anchors) -> Tensor:
    """[B, 3] What `Estimator.estimate` gives, and NaN for a query that does not ask for a number or a date."""
    graph, order = evidence.graph, Order.of(evidence.graph)
    found = torch.full((len(asked.role), 3), torch.nan, dtype=torch.float64, device=asked.role.device)
    for role in [] if order is None else asked.role[order.ordered[asked.role]].unique().tolist():
        estimator = graph.index.part(("estimator", role, evidence.budget), partial(Estimator, evidence, role))
        rows = (asked.role == role).nonzero().squeeze(1)
        found[rows] = estimator.estimate(graph, evidence.paths(asked[rows]), len(rows))
    return found
