"""Ranks and their metrics, as pure functions."""

import torch
from torch import Tensor

from kgframework.errors import UserError

HITS = (1, 3, 5, 10)


def filtered_rank(
    scores: Tensor, answer: Tensor, known: tuple[Tensor, Tensor] | None = None, candidates: Tensor | None = None
) -> Tensor:
    """[B] The rank of each row's `answer` in `scores` [B, C], from 1, with ties given their mean rank.

    `known` lists (row, column) pairs that do not compete, and `candidates` [C] marks the columns that do.
    `scores` is overwritten.

    >>> filtered_rank(torch.tensor([[9.0, 5, 5, 7]]), torch.tensor([1]), known=(torch.tensor([0]), torch.tensor([3])))
    tensor([2.5000], dtype=torch.float64)
    """
    if scores.max().isnan():
        raise UserError("The model gives NaN scores, so there is nothing to rank. Train it with a lower recipe.lr.")
    # Counting replaces sorting: a column is +1 if it beats the answer, 0 if it ties and -1 if it loses or is out.
    sign = scores.sub_(scores.gather(1, answer[:, None])).sign_()
    if known is not None:
        sign[known] = -1
    if candidates is not None:
        sign.masked_fill_(~candidates, -1)
    sign.scatter_(1, answer[:, None], 0)
    columns = scores.shape[1]
    lead = sign.sum(1, dtype=torch.float32 if columns <= 2**24 else torch.float64)  # as far as float32 counts exactly
    return (lead.double() + columns + 1) / 2


def metrics(ranks: Tensor) -> dict[str, float]:
    """MRR, Hits@k and the number of queries. Of `ranks` [B, draws], the means over the draws.

    >>> metrics(torch.tensor([1.0, 4.0]))
    {'mrr': 0.625, 'hits@1': 0.5, 'hits@3': 0.5, 'hits@5': 1.0, 'hits@10': 1.0, 'queries': 2}
    """
    ranks = ranks.double()
    hits = {f"hits@{k}": (ranks <= k).double().mean().item() for k in HITS}
    return {"mrr": ranks.reciprocal().mean().item(), **hits, "queries": len(ranks)}


def metrics_by(group: Tensor, ranks: Tensor) -> dict[int, dict[str, float]]:
    """The metrics of each value of `group` [B]."""
    values, counts = group.unique(return_counts=True)
    parts = ranks[group.argsort(stable=True)].split(counts.tolist())
    return {value: metrics(part) for value, part in zip(values.tolist(), parts, strict=True)}
