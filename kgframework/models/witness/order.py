"""Numbers and dates as values with neighbours: facts that are near in time, and usual differences between values."""

from dataclasses import replace

import torch
from torch import Tensor

from kgframework.facts import Graph
from kgframework.models.witness.anchors import Anchors
from kgframework.models.witness.paths import CROSS, OFFSET, TIMED, Paths, direct, extended
from kgframework.tensors import NONE, Range, find, sample, scramble, spans

TICKS = 2**16  # a time is its quantile among the times of all facts, in this many steps, so that no unit matters
SCALES = 1 / 1000, 1 / 250, 1 / 60, 1 / 15, 1 / 4  # distances in time, as shares of all facts
BINS = 6, 30  # ranges that the values of a role are cut into
AROUND, BETWEEN = 16, 3  # facts on either side in time: of a visible entity, and of its pair with a candidate
OFFSETS, OFFSET_TRIALS = 24, 200_000


class Order:
    """The values of one graph. A role is ordered if nearly all its entities are values, and those are several."""

    def __init__(self, graph: Graph) -> None:
        assert graph.values is not None
        facts, counts, self.values = graph.facts, graph.index.role_counts, graph.values
        valued = self.values[counts.entity].isfinite()
        uses = graph.index.by_role.count
        share = counts.role.bincount(counts.count * valued, graph.roles) / uses.clamp_min(1)
        self.ordered = (share > 0.8) & (counts.role[valued].bincount(minlength=graph.roles) > 4)
        self.weight = (uses * graph.roles + torch.arange(graph.roles, device=uses.device)) * self.ordered

        slots = (self.ordered[facts.role] & self.values[facts.entity].isfinite()).nonzero().squeeze(1)
        self.steps, step = self.values[facts.entity[slots]].unique(return_inverse=True)  # the distinct values
        self.key, by_value = (facts.role[slots] * (len(self.steps) + 1) + step).sort(stable=True)
        self.entity = facts.entity[slots[by_value]]  # of each role, by value

        # A fact's time is its value in the commonest of its ordered roles.
        weight = self.weight[facts.role[slots]]
        best = torch.zeros_like(facts.arity).scatter_reduce_(0, facts.fact[slots], weight, "amax")
        clocks = slots[weight == best[facts.fact[slots]]]
        self.times = self.values[facts.entity[clocks]].sort().values
        ticks = self._ticks(self.values[facts.entity[clocks]])
        self.tick = torch.full_like(facts.arity, NONE).scatter_reduce_(0, facts.fact[clocks], ticks, "amax")
        links = graph.index.links
        self.of_entity = self._timeline(facts.entity, facts.fact)
        self.of_pair = self._timeline(torch.searchsorted(links.pair, links.pair), links.pair_fact)

        # The differences between two values of one fact, sorted for each pair of roles.
        slots = slots[:OFFSET_TRIALS]
        owner, other = spans(facts.start[facts.fact[slots]], facts.arity[facts.fact[slots]])
        offset = self.values[facts.entity[other]] - self.values[facts.entity[slots[owner]]]
        kept = (offset.isfinite() & self.ordered[facts.role[other]] & (other != slots[owner])).nonzero().squeeze(1)
        kept = kept[offset[kept].argsort(stable=True)]
        self.roles, by_roles = (facts.role[slots[owner]] * graph.roles + facts.role[other])[kept].sort(stable=True)
        self.offset = offset[kept[by_roles]]

    @staticmethod
    def of(graph: Graph) -> "Order | None":
        if graph.values is None:
            return None
        order = graph.index.part("order", lambda: Order(graph))
        return order if len(order.steps) else None

    def _ticks(self, value: Tensor) -> Tensor:
        twice = torch.searchsorted(self.times, value) + torch.searchsorted(self.times, value, right=True)
        return twice * (TICKS - 1) // max(2 * len(self.times), 1)

    def _timeline(self, group: Tensor, fact: Tensor) -> tuple[Tensor, Tensor]:
        dated = self.tick[fact] != NONE
        key, order = (group[dated] * TICKS + self.tick[fact[dated]]).sort(stable=True)
        return key, fact[dated][order]

    def clock(self, asked: Anchors) -> tuple[Tensor, Tensor, Tensor]:
        """[B] each: the tick, value and role of each query's time. The tick is NONE if it shows none."""
        weight = self.weight[asked.context_role] * ((asked.context != NONE) & self.values[asked.context].isfinite())
        best, place = weight.max(1, keepdim=True)
        value, role = self.values[asked.context.gather(1, place)].squeeze(1), asked.context_role.gather(1, place)
        return self._ticks(value).where(best.squeeze(1) > 0, NONE), value, role.squeeze(1)

    def around(self, graph: Graph, asked: Anchors) -> Tensor:
        """The facts of the anchors that are nearest in time, as row · F + fact."""
        tick, (row, entity, _) = self.clock(asked)[0], asked.starts(3)
        row, entity = row[timed := (tick[row] != NONE) & self.values[entity].isnan()], entity[timed]
        owner, fact = _nearest(self.of_entity, entity, tick[row], AROUND)
        return row[owner] * len(graph.facts) + fact

    def between(self, graph: Graph, asked: Anchors, between: Range) -> Tensor:
        """The same for the ranges [B, K, A] from `Links.between`."""
        tick, named = self.clock(asked)[0], self.values[asked.anchor].isnan()
        cells = ((between[1] > 0) & (named & (tick != NONE)[:, None])[:, None])[..., :3].nonzero().unbind(1)
        owner, fact = _nearest(self.of_pair, between[0][cells], tick[cells[0]], BETWEEN)
        return cells[0][owner] * len(graph.facts) + fact

    def timed(self, graph: Graph, asked: Anchors, found: Tensor) -> Paths:
        """The paths through the facts `found`. Their patterns hold how far off in time each is, and on which side."""
        tick, _, role = self.clock(asked)
        paths = direct(graph.index, asked, found)
        paths = paths[(self.ordered[asked.role[paths.row]] | self.values[paths.candidate].isnan()).nonzero().squeeze(1)]
        distance = self.distance(tick, paths)
        step = torch.bucketize(distance, distance.new_tensor(SCALES[1::2]))
        pattern = extended(paths.pattern, scramble(role[paths.row]) + step)
        return replace(paths, kind=TIMED + (paths.kind >= CROSS), pattern=pattern, weight=1 / (1 + 200 * distance))

    def distance(self, tick: Tensor, paths: Paths) -> Tensor:
        """[L] From the time of each path's query to that of its last fact."""
        return (self.tick[paths.facts[:, 0]] - tick[paths.row]).abs() / TICKS

    def activity(self, tick: Tensor, entity: Tensor, scale: float) -> Tensor:
        """[B, K] How many facts each `entity` has within `scale` of its row's `tick`."""
        low, high = ((tick + side * round(scale * TICKS)).clamp(0, TICKS - 1)[:, None] for side in (-1, 1))
        return find(self.of_entity[0], entity * TICKS + low, high + 1 - low)[1]

    def offsets(self, graph: Graph, asked: Anchors) -> Paths:
        """To the values of the asked role that lie at its usual distances from each visible value."""
        row, entity, role = asked.starts(4)
        first, size = find(self.roles, role * graph.roles + asked.role[row])
        owner, entry = sample(first, size * self.values[entity].isfinite(), OFFSETS)
        row, value = row[owner], self.values[entity[owner]] + self.offset[entry]
        start, count = self._range(asked.role[row])
        above = self._place(asked.role[row], value)
        lower, upper = (self.entity[place.clamp(start, start + count - 1)] for place in (above - 1, above))
        nearest = lower.where(value - self.values[lower] < self.values[upper] - value, upper)
        weight = 1 / size[owner].clamp_max(OFFSETS)
        return Paths(row, nearest, row, scramble(role[owner]), weight, asked.trail[row]).marked(OFFSET)

    def quantile(self, role: Tensor, entity: Tensor) -> Tensor:
        """The share of each `role`'s values that lie below that of each `entity`. The two broadcast."""
        start, count = self._range(role)
        return (self._place(role, self.values[entity]) - start) / count.clamp_min(1)

    def _range(self, role: Tensor) -> Range:
        return find(self.key, role * (len(self.steps) + 1), len(self.steps) + 1)

    def _place(self, role: Tensor, value: Tensor) -> Tensor:
        return torch.searchsorted(self.key, role * (len(self.steps) + 1) + torch.searchsorted(self.steps, value))


def value_ranges(graph: Graph, role: Tensor, entity: Tensor) -> dict[int, tuple[Tensor, Tensor]]:
    """For each number of `BINS`: which of these slots hold a value, and the range that each of those lies in."""
    if (order := Order.of(graph)) is None:
        return {}
    which = (order.ordered[role] & order.values[entity].isfinite()).nonzero().squeeze(1)
    quantile = order.quantile(role[which], entity[which])
    return {bins: (which, (quantile * bins).long().clamp_max(bins - 1)) for bins in BINS}


def _nearest(timeline: tuple[Tensor, Tensor], group: Tensor, tick: Tensor, side: int) -> tuple[Tensor, Tensor]:
    key, fact = timeline
    first, size = find(key, group * TICKS, TICKS)
    middle = torch.searchsorted(key, group * TICKS + tick)
    low, high = (middle - side).maximum(first), (middle + side).minimum(first + size)
    owner, place = spans(low, high - low)
    return owner, fact[place]
