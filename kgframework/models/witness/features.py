"""The numbers that the reranker reads on each candidate. None of them is an id."""

import torch
from torch import Tensor

from kgframework.index import Index
from kgframework.models.witness.paths import Anchors, Paths
from kgframework.tensors import NONE, spans

KINDS = "repeat", "parallel", "parallels", "cross", "crosses", "chain", "like asker", "like answer"
POOLED = "count", "weight", "precision sum", "expected hits", "best precision", "best weighted precision"
STANDING = "log-probability", "gap to best", "rank"
FEATURES = (
    *(f"{kind} {pooled}" for kind in KINDS for pooled in POOLED),
    *(f"{score} {name}" for score in ("prior", "rule") for name in STANDING),
    *("degree", "1/degree", "times in role", "1/times in role", "mean role fit", "best role fit", "worst role fit"),
    *("anchors linked", "links to anchors", "share of anchors' links", "share of rarest anchor's links"),
    *("has embedding", "1/visible", "rarest anchor's degree", "largest anchor's degree", "known answers", "rest"),
)
SQUARE_FEATURES = (
    *("slots with siblings", "mean siblings", "most siblings", "fewest siblings", "closed squares", "open squares"),
    *("siblings that close", "mean share of our answers", "best share of our answers", "mean share of their answers"),
    *("best likeness", "likeness sum", "siblings' mean answers", "siblings' fewest answers"),
)


def of_paths(paths: Paths, place: Tensor, rates: Tensor, rows: int, length: int) -> Tensor:
    """[B, K, KINDS · POOLED] Four sums and two maxima over a candidate's paths of each kind."""
    cell = (paths.row * length + place) * len(KINDS) + paths.kind

    def pool(values: Tensor, how: str, floor: float) -> Tensor:
        return _log(rates.new_zeros(rows * length * len(KINDS)).scatter_reduce_(0, cell, values, how), floor)

    columns = [
        pool(torch.ones_like(paths.weight), "sum", 0.5),
        pool(paths.weight, "sum", 1e-3),
        pool(rates[:, 0], "sum", 1e-3),
        pool(rates[:, 2] * paths.weight, "sum", 1e-4),
        pool(rates[:, 0], "amax", 1e-2),
        pool(rates[:, 1], "amax", 1e-3),
    ]
    return torch.stack(columns, dim=1).view(rows, length, -1)


def standing(log_p: Tensor) -> list[Tensor]:
    """A candidate's log-probability, how far it lies behind the best, and its rank in the shortlist."""
    log_p = log_p.clamp_min(-20)
    ahead = log_p.shape[1] - torch.searchsorted(log_p.sort().values, log_p, right=True)
    return [log_p, log_p - log_p.amax(1, keepdim=True), ahead.log1p()]


def of_candidate(index: Index, shortlist: Tensor, fit: Tensor) -> list[Tensor]:
    """What speaks for a candidate whatever the visible entities are. `fit` is from `role_fit`."""
    degree, times = index.degree[shortlist], fit[..., 0]
    return [degree.log1p(), 1 / (1 + degree), times.log1p(), 1 / (1 + times), *_log(fit[..., 1:], 1e-7).unbind(2)]


def of_links(index: Index, asked: Anchors, shortlist: Tensor, shared: Tensor) -> list[Tensor]:
    """From the numbers of links [B, K, A] between the candidates and the anchors."""
    facts = index.facts
    row, slot = spans(facts.start[asked.without], facts.arity[asked.without] * (asked.without != NONE))
    ours, theirs = (
        torch.zeros_like(ids).index_add_(0, row, (ids[row] == facts.entity[slot, None]).long())
        for ids in (shortlist, asked.anchor)
    )
    shared = (shared - ours[..., None] * theirs[:, None]).clamp_min(0)
    anchors = (asked.anchor != NONE).sum(1, keepdim=True)
    share = _log(shared / index.degree[asked.anchor].clamp_min(1)[:, None], 1e-4)
    return [shared.sign().sum(2) / anchors, shared.log1p().sum(2) / anchors, share.sum(2) / anchors, share[..., 0]]


def of_query(index: Index, asked: Anchors, answered: Tensor) -> list[Tensor]:
    """[B] each: how much the graph has to say about a query. `answered` lists its row for each known answer."""
    degree = index.degree[asked.anchor].log1p() * (asked.anchor != NONE)
    return [1 / asked.visible, degree[:, 0], degree.amax(1), answered.bincount(minlength=len(degree)).log1p()]


def _log(x: Tensor, floor: float) -> Tensor:
    return (x / floor).log1p()
