"""The confidence of each pattern of paths, counted on the graph at hand by leaving one fact out at a time."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from kgframework.facts import Graph
from kgframework.index import BUILDING
from kgframework.keys import filled_keys
from kgframework.models.witness.anchors import Anchors
from kgframework.models.witness.paths import KINDS, Paths, extended
from kgframework.tensors import NONE, find, locate, spans, take
from kgframework.terminal import progress

QUERIES_ON_CPU, QUERIES_ON_GPU = 512, 16384  # counted at once
HASH_BITS = 40
ANSWER_BINS = 8  # of the number of answers that a query has


class Counted(NamedTuple):
    """What the trials of one role found."""

    keys: Tensor  # [P] of the patterns, ascending
    counts: Tensor  # [P, 5] paths that were right and that were tried, the same by weight, and queries answered
    recall: Tensor  # [KINDS + 1] the share of the trials that each kind of path answered, and that any did
    answers: Tensor  # [ANSWER_BINS] the trials, by the number of their query's answers


class RuleStats:
    """How often the paths of each pattern were right. A role is counted when it is first asked, on `trials` facts.

    The counts are kept in the graph's index under `name`, which must differ between different `find_paths`.
    """

    def __init__(self, graph: Graph, find_paths: Callable[[Anchors], Paths], trials: int, name: Hashable) -> None:
        self.graph, self.find_paths, self.trials = graph, find_paths, trials
        self.counted: dict[int, Counted] = graph.index.part(("rule stats", name), dict)

    def of(self, asked: Anchors) -> tuple[list[Counted], Tensor]:
        """What is counted for the asked roles, and each row's place in that list."""
        roles, of_row = asked.role.unique(return_inverse=True)
        with BUILDING:
            self._count([role for role in roles.tolist() if role not in self.counted])
        return [self.counted[role] for role in roles.tolist()], of_row

    def rates(self, asked: Anchors, paths: Paths, tried: Paths | None = None) -> Tensor:
        """[L, 3] Of each path's pattern: the share of its paths that were right, the same by weight, and the share of
        queries in which any was. A query that was itself a trial, with the paths `tried`, does not count for itself."""
        counted = self.of(asked)[0]
        keys, key = torch.cat([part.keys for part in counted]), _keys(asked, paths)
        counts = torch.cat([paths.weight.new_zeros(1, 5), *(part.counts for part in counted)])
        was_trial = (asked.own != NONE) & (self.graph.index.shuffled.rank[asked.own] < self.trials)
        place = locate(keys, key) + 1  # 0 for a pattern that was never tried
        if tried is None or not was_trial.any():
            return take(_rates(counts), place)
        tried = tried[take(was_trial, tried.row).nonzero().squeeze(1)]
        keys, own, _ = self._tally(asked, tried, extended(tried.pattern, tried.row))
        own = take(pad(own, (0, 0, 1, 0)), locate(keys, extended(paths.pattern, paths.row)) + 1)
        return _rates((take(counts, place) - own).clamp_min(0))

    def _count(self, roles: list[int]) -> None:
        if not roles:
            return
        shuffled = self.graph.index.shuffled
        role = shuffled.slots.new_tensor(roles)
        first, size = self.graph.index.by_role.range(role)
        size = size.clamp_max(self.trials)
        at_once = QUERIES_ON_CPU if role.is_cpu else QUERIES_ON_GPU
        chunk = (size.cumsum(0) // at_once).unique_consecutive(return_counts=True)[1].tolist()
        parts = list(zip(role.split(chunk), first.split(chunk), size.split(chunk), strict=True))
        for some, starts, sizes in progress(parts, "counting rules"):
            self.counted.update(
                zip(some.tolist(), self._try(some, shuffled.slots[spans(starts, sizes)[1]]), strict=True)
            )

    def _try(self, roles: Tensor, slots: Tensor) -> list[Counted]:
        """Ask for `slots`, which are of these ascending `roles`."""
        facts, zeros = self.graph.facts, self.graph.index.links.share.new_zeros
        if not len(slots):
            return [Counted(slots, zeros(0, 5), zeros(KINDS + 1), zeros(ANSWER_BINS))] * len(roles)
        queries, slots = facts.queries(slots)
        asked = Anchors.of(queries, self.graph, without=facts.fact[slots])
        paths = self.find_paths(asked)
        keys, counts, right = self._tally(asked, paths, _keys(asked, paths))
        parts = find(keys, roles << HASH_BITS, 2**HASH_BITS)[1].tolist()

        answered = zeros(len(slots), KINDS).index_put_((paths.row[right], paths.kind[right]), zeros(()) + 1)
        bins = one_hot(answer_bin(find(self.graph.index.known.key, asked.key)[1]), ANSWER_BINS)
        rows = torch.cat([answered, answered.amax(1, keepdim=True), bins], dim=1)
        sums = zeros(len(roles), rows.shape[1]).index_add_(0, locate(roles, asked.role), rows)
        recall, answers = sums.split([KINDS + 1, ANSWER_BINS], dim=1)
        recall = recall / (answers.sum(1, keepdim=True) + 1)
        return list(map(Counted, keys.split(parts), counts.split(parts), recall, answers))

    def _tally(self, asked: Anchors, paths: Paths, key: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The distinct values of the paths' `key`, the counts [P, 5] of each, and which paths are right."""
        right, rows = paths.candidate == take(asked.own_answer(self.graph), paths.row), len(asked.role)
        # A query's other known answers never compete, so a path to one is neither right nor wrong.
        has_others = take(find(self.graph.index.known.key, asked.key)[1] > 1, paths.row).nonzero().squeeze(1)
        row = take(paths.row, has_others)
        made = filled_keys(take(asked.key, row), take(asked.role, row), take(paths.candidate, has_others))
        counts = torch.ones_like(right).index_copy_(0, has_others, self.graph.index.fact_with(made) == NONE)
        counts |= right

        keys, pattern = key.unique(return_inverse=True)
        answered = (pattern[right] * rows + paths.row[right]).unique() // rows
        columns = right, counts, right * paths.weight, counts * paths.weight
        sums = [paths.weight.new_zeros(len(keys)).index_add_(0, pattern, column.float()) for column in columns]
        return keys, torch.stack([*sums, torch.bincount(answered, minlength=len(keys)).float()], dim=1), right


def _rates(counts: Tensor) -> Tensor:
    """Smoothed, so that a pattern that was never tried lies above one that always failed."""
    right, tried, right_weight, weight, answered = counts.unbind(1)
    rates = (right + 0.05) / (tried + 3), (right_weight + 0.02) / (weight + 1), (answered + 0.02) / (weight + 1)
    return torch.stack(rates, dim=1).clamp_max(1)


def answer_bin(answers: Tensor) -> Tensor:
    """One, two and three answers have a bin each, and further bins double in width."""
    return torch.bucketize(answers, answers.new_tensor([1, 2, 3, 5, 9, 17, 65]))


def _keys(asked: Anchors, paths: Paths) -> Tensor:
    return take(asked.role << HASH_BITS, paths.row) + (paths.pattern >> 64 - HASH_BITS) + 2 ** (HASH_BITS - 1)
