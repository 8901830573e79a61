"""Scorers that are not linear in the hidden entity, but split into a query's part and a candidate's part."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, nn

from kgframework.facts import Query
from kgframework.kernels import fused, linear
from kgframework.models.base import Model
from kgframework.models.blocks.layers import Dropout
from kgframework.models.tables import Embedded, Tables

Scorer = Callable[[Tensor], Tensor]  # candidates [U or 1, K, d] -> scores [B, K]

FUSED_PAIRS = 2**20  # of queries and candidates in one call, from which compiling repays its seconds
FUSED_CANDIDATES = 512  # in a chunk of compiled work, which keeps few of its floats in memory


class Groups:
    """The B rows of a block in U groups, each of which needs the candidates' part worked out only once.

    Rows form a group if they have the same candidates (`shared`), the same `layer` [B] to read them with, and the
    same `key` [B], which stands for whatever else that part depends on.
    """

    def __init__(self, layer: Tensor, key: Tensor, shared: bool, large: bool = False) -> None:
        self.large, self.is_fused = large, False
        rows = torch.arange(len(layer), device=layer.device)
        distinct, self.of_row = ((layer << 32) + (key if shared else rows)).unique(return_inverse=True)
        self.example = torch.empty_like(distinct).scatter_(0, self.of_row, rows)  # [U] a row of each group
        self._sizes = (distinct >> 32).cpu().bincount().tolist()  # the groups of each layer lie together

    def pick(self, per_row: Tensor) -> Tensor:
        """[B, ...] -> [U, ...]"""
        return per_row.index_select(0, self.example)

    def linear(self, x: Tensor, weights: Tensor) -> Tensor:
        """[U or 1, K, a] -> [U, K, b]: each group through its own layer of `weights` [layers, a, b]."""
        parts = x.expand(len(self.example), -1, -1).split(self._sizes)
        mapped = [linear(part, weight.T) for part, weight in zip(parts, weights, strict=False) if len(part)]
        return mapped[0] if len(mapped) == 1 else torch.cat(mapped)

    def pairwise(self, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        """Marks the work on each pair of a query and a candidate, which ranking on a large graph compiles."""
        self.is_fused = self.large
        return fused(function) if self.large else function

    def spread(self, per_group: Tensor) -> Tensor:
        """[U or 1, ...] -> [B or 1, ...]"""
        return per_group if len(per_group) == 1 else per_group.index_select(0, self.of_row)

    def add(self, of_candidates: Tensor, of_queries: Tensor) -> Tensor:
        """[U or 1, K, w] + [B, w] -> [B, K, w]: a new tensor, in the precision that autocast asks for."""
        device = of_queries.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else of_queries.dtype
        left, right = self.spread(of_candidates.to(dtype)), of_queries.to(dtype)[:, None]
        return left + right if len(left) == 1 else left.add_(right)


class PairModel(Model):
    """A model that works on each query once, on each candidate once per group, and on their pairs as little as it can.

    A subclass writes `scorer`, and `grouping` if a candidate's part depends on the query. `dropout` acts on the
    query's entities.
    """

    chunk_floats = 2**22  # element-wise work is as fast as the memory that it runs in, so a chunk should fit the cache

    def __init__(self, encoder: nn.Module, dropout: float = 0.0) -> None:
        super().__init__(encoder)
        self.entity_dropout = Dropout(dropout)

    def grouping(self, query: Query) -> tuple[Tensor, Tensor]:
        """The `layer` and the `key` of `Groups`."""
        return torch.zeros_like(query.relation), torch.zeros_like(query.relation)

    def scorer(self, query: Embedded, groups: Groups) -> Scorer:
        """Work out the queries' part, and return the function that scores candidates against it."""
        raise NotImplementedError

    def _prepare(self, query: Embedded, shared: bool, large: bool = False) -> tuple[Scorer, Groups]:
        groups = Groups(*self.grouping(query.ids), shared, large)
        return self.scorer(replace(query, entity=self.entity_dropout(query.entity)), groups), groups

    def score(self, fact: Embedded) -> Tensor:
        answer = fact.at_hidden(fact.entity)
        return self.score_each(fact.filled(torch.zeros_like(answer)), answer[:, None]).squeeze(1)

    def score_each(self, query: Embedded, candidates: Tensor) -> Tensor:
        score, groups = self._prepare(query, shared=False)
        return score(groups.pick(candidates))

    def score_all(self, query: Embedded, candidates: Tensor, large: bool = False) -> Tensor:
        score, groups = self._prepare(query, shared=True, large=large)
        if self.training:  # chunks would save nothing: the backward pass keeps them all
            return score(candidates[None])
        floats = self.chunk_floats * (1 if candidates.is_cpu else 32)
        size = FUSED_CANDIDATES if groups.is_fused else max(1, floats // (len(query) * self.pair_width))
        return torch.cat([score(chunk[None]) for chunk in candidates.split(size)], dim=1)

    def queries_per_chunk(self, tables: Tables) -> int:
        return 256 if tables.entity.is_cpu else 512

    def scores(self, tables: Tables, queries: list[Query], candidates: Tensor | None = None) -> Tensor:
        vectors, bias = tables.entities(candidates), tables.biases(candidates)
        large = vectors.is_cpu and not self.training and sum(map(len, queries)) * len(vectors) >= FUSED_PAIRS
        scores = torch.cat(
            [self.score_all(block, vectors, large and not torch.is_grad_enabled()) for block in tables.embed(queries)]
        )
        return scores if bias is None else scores + bias


class BlockNorm(nn.Module):
    """Batch normalisation as an affine map, so that a query's part and a candidate's part can take it separately.

    A block holds one arity, so running statistics are kept for arities 2, 3, 4 and above. A block may be a single
    row, so its own statistics are mixed with the running ones, which count as `PRIOR` rows.
    """

    PRIOR, MOMENTUM = 4, 0.1
    running: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(features)), nn.Parameter(torch.zeros(features))
        self.register_buffer("running", torch.stack([torch.zeros(4, features), torch.ones(4, features)], dim=1))

    def forward(self, sample: Tensor, arity: int) -> tuple[Tensor, Tensor]:
        """The scale and the shift [features] that normalise values like `sample` [B, ..., features]."""
        if not self.training:
            return self.running_map(arity)
        running = self._running(arity)
        mean, variance = running.clone()
        share, values = len(sample) / (len(sample) + self.PRIOR), sample.flatten(0, -2).to(mean.dtype)
        mean = mean.lerp(values.mean(0), share)
        variance = variance.lerp((values - mean).square().mean(0), share)
        running.lerp_(torch.stack([mean, variance]).detach(), self.MOMENTUM)
        return self._map(mean, variance)

    def running_map(self, arity: int) -> tuple[Tensor, Tensor]:
        """The same by the running statistics alone, as outside training."""
        return self._map(*self._running(arity).clone())

    def _running(self, arity: int) -> Tensor:
        return self.running[min(arity - 2, len(self.running) - 1)]

    def _map(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        scale = self.weight * (variance + 1e-5).rsqrt()
        return scale, self.bias - mean * scale


def some_pairs(pairs: Tensor) -> Tensor:
    """[B, K, w] -> [B, about 8, w]: enough for a `BlockNorm`."""
    return pairs[:, :: max(1, pairs.shape[1] // 8)]


def windows(vectors: Tensor) -> Tensor:
    """[..., d] -> [..., d - 2, 3]: what a filter of width 3 reads."""
    return torch.stack([vectors[..., :-2], vectors[..., 1:-1], vectors[..., 2:]], dim=-1)


def uniform_by_width(table: Tensor) -> Tensor:
    """Uniform on ±1/√d."""
    return nn.init.uniform_(table, -(table.shape[1] ** -0.5), table.shape[1] ** -0.5)
