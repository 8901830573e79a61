"""Gathering ranks over chunks and processes."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, distributed
from torchmetrics import Metric

from kgframework.evaluation.ranks import metrics


class RankMetric(Metric):
    """MRR and Hits@k over a fixed list of queries, each of which must be ranked exactly once by some process.

    torchmetrics' own retrieval metrics break ties by position and give 0 to a negative score, so they do not serve.

    >>> metric = RankMetric(queries=2)
    >>> metric.update(torch.tensor([1, 0]), torch.tensor([4.0, 1.0]))
    >>> metric.compute()["mrr"]
    0.625
    """

    higher_is_better = True
    full_state_update = False
    ranks: Tensor
    visits: Tensor

    def __init__(self, queries: int, each: tuple[int, ...] = ()) -> None:
        """`each` is the shape of one query's ranks, if it has several."""
        super().__init__()
        self.add_state("ranks", torch.zeros(queries, *each, dtype=torch.float64), dist_reduce_fx="sum")
        self.add_state("visits", torch.zeros(queries, dtype=torch.int64), dist_reduce_fx="sum")

    def update(self, query: Tensor, ranks: Tensor) -> None:
        self.ranks.index_add_(0, query, ranks.double())
        self.visits.index_add_(0, query, torch.ones_like(query))

    def compute(self) -> dict[str, Any]:
        """The metrics, and under `ranks` every query's rank."""
        if not (self.visits == 1).all():
            raise RuntimeError("Every query must be ranked exactly once.")
        return {**metrics(self.ranks), "ranks": self.ranks}


def gather_ranks(order: Tensor, chunk: int, rank: Callable[[Tensor], Tensor], each: tuple[int, ...] = ()) -> Tensor:
    """Apply `rank` to the query numbers `order`, `chunk` at a time, and return the ranks by query number.

    Processes take whole chunks in turn, so the result does not depend on how many there are.
    """
    process, world = (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)
    metric = RankMetric(len(order), each).to(order.device)
    metric.update(order[:0], order.new_empty(0, *each))  # a process may be left without a chunk
    for queries in order.split(chunk)[process::world]:
        metric.update(queries, rank(queries))
    return metric.compute()["ranks"].reshape(len(order), *each)
