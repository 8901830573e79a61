"""HySAE and its ablations."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from kgframework.errors import UserError
from kgframework.facts import Query, Schema
from kgframework.kernels import Linear, convolve
from kgframework.models.base import ProductModel
from kgframework.models.blocks.layers import Dropout, PerArity, ScalarNorm
from kgframework.models.presets import defaults_from
from kgframework.models.tables import Embedded, Lookup, Tables

FILTERS, POOL = 8, 4


class _Largest(torch.autograd.Function):
    """`x.amax(2)` in a third of the time, since the gradient is not shared out among equal values."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x, largest := x.amax(2))
        return largest

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Tensor:
        x, largest = ctx.saved_tensors
        return torch.eq(x, largest[:, :, None], out=torch.empty_like(x)).mul_(upstream[:, :, None])


class Scale(nn.Module):
    """One scale: dilated filters over a stack of planes, then the maximum over each group of `POOL` filters."""

    def __init__(self, schema: Schema, plane: tuple[int, int], kernel: int, dilation: int, cube: bool) -> None:
        super().__init__()
        reach = dilation * (kernel - 1)
        self.shrink = reach % 2  # even padding cannot make up for an odd reach
        self.plane, self.cube = plane, cube

        def convolution(arity: int) -> nn.Module:
            # The paper's k × k × n filter spans the cube's whole depth: it is a 2-D filter over n channels.
            layer = nn.Conv2d(arity if cube else 1, FILTERS, kernel, dilation=dilation, padding=reach // 2)
            nn.init.xavier_uniform_(layer.weight)
            return layer

        self.convolutions = PerArity(schema, convolution)

    def features(self, arity: int) -> int:
        height, width = self.plane
        return FILTERS // POOL * (height * (1 if self.cube else arity) - self.shrink) * (width - self.shrink)

    def forward(self, stack: Tensor) -> Tensor:  # [B, n, d] -> [B, features]
        rows, arity, _ = stack.shape
        layer: Any = self.convolutions.of(arity)
        if self.cube and layer.kernel_size == (1, 1):  # such a filter only mixes the planes
            maps = torch.baddbmm(layer.bias[:, None], layer.weight.flatten(1).expand(rows, -1, -1), stack)
        else:
            maps = convolve(layer, stack.view(rows, arity if self.cube else 1, -1, self.plane[1])).contiguous()
        return _Largest.apply(maps.view(rows, FILTERS // POOL, POOL, -1)).flatten(1)


class Fusion(nn.Module):
    """The weighted sum of the scales' features, taken to an entity's width."""

    def __init__(
        self, widths: list[int], weights: list[float], dim: int, dropouts: tuple[float, float], identity: bool
    ) -> None:
        super().__init__()
        self.widths, self.weights = widths, weights
        self.feature_dropout, self.hidden_dropout = map(Dropout, dropouts)
        widest = max(widths)
        self.widen = nn.ModuleList(nn.Identity() if width == widest else Linear(width, widest) for width in widths)
        self.output = Linear(widest, dim)
        nn.init.xavier_uniform_(self.output.weight)
        if identity and widest == 2 * dim:  # only then does each pixel of the two planes have its own output
            self.output.weight.data.mul_(0.1).add_(torch.cat([torch.eye(dim), -torch.eye(dim)], dim=1))

    def forward(self, features: Tensor) -> Tensor:  # [B, Σ widths] -> [B, d]
        parts = self.feature_dropout(features).split(self.widths, dim=1)
        first, *others = (widen(part) for widen, part in zip(self.widen, parts, strict=True))
        mixed = first * self.weights[0]
        for weight, part in zip(self.weights[1:], others, strict=True):
            mixed = mixed.add(part, alpha=weight)
        return self.output(self.hidden_dropout(mixed))


class HySAE(ProductModel):
    """HySAE (Li et al., WWW 2025): dilated convolutions over a cube of relation and entity planes.

        C = BN(Drop([r; e_i + p_i for the visible slots i]))
        v = W Drop(Σ_j λ_j W_j Drop(maxpool(C * w_j)))          score(e) = v · e + b_e

    `kernels`, `dilations` and `weights` give k, l and λ for each scale j: one scale is HySAE-I, more are HySAE-E.
    W_j is there only for a scale whose plane has shrunk while another's has not. The paper adds the hidden slot's
    position to every candidate, which shifts a row of scores as a whole and is left out.

    The ablations of its Table 5 are `positions=False`, a weight of 0 for a scale, and `cube=False`. The last is
    HySAE-2D, of which no code is published: we lay the planes end to end as one image, with a W per arity.

    `identity_start` is ours: W starts as the difference of the two pooled planes, pixel for pixel, instead of at
    random. An entity's coordinates then meet the candidates' own from the first step, which W must otherwise learn.
    """

    @defaults_from("hysae_e")
    def __init__(
        self,
        schema: Schema,
        dim: int,
        kernels: Sequence[int],
        dilations: Sequence[int],
        weights: Sequence[float],
        input_dropout: float,
        feature_dropout: float,
        hidden_dropout: float,
        positions: bool,
        cube: bool,
        identity_start: bool,
    ) -> None:
        super().__init__(Lookup(schema, entity=dim, relation=dim, bias=True, init=nn.init.xavier_uniform_))
        if not (len(kernels) == len(dilations) == len(weights) and any(weights)):
            raise UserError("model.kernels, model.dilations and model.weights need one entry per scale, not all 0.")
        height = max(side for side in range(1, math.isqrt(dim) + 1) if dim % side == 0)
        if height == 1:
            raise UserError(f"model.dim={dim} cannot be laid out as a plane. Take a square, such as 400.")

        position = nn.init.xavier_uniform_(torch.empty(schema.arities[-1], dim))
        self.position = nn.Parameter(position) if positions else None
        self.input_dropout = Dropout(input_dropout)
        self.norm = ScalarNorm()
        kept = [scale for scale in zip(kernels, dilations, weights, strict=True) if scale[2]]
        scales = [Scale(schema, (height, dim // height), kernel, dilation, cube) for kernel, dilation, _ in kept]
        self.scales = nn.ModuleList(scales)

        def fusion(arity: int) -> Fusion:
            widths = [scale.features(arity) for scale in scales]
            return Fusion(
                widths, [weight for *_, weight in kept], dim, (feature_dropout, hidden_dropout), identity_start
            )

        # A cube gives as many features at every arity; an image grows with it.
        self.fusion = fusion(schema.arities[0]) if cube else PerArity(schema, fusion)

    def _stack(self, query: Embedded) -> Tensor:  # [B, n, d]
        entities = query.entity if self.position is None else query.entity + self.position[: query.ids.arity]
        return torch.cat([query.relation[:, None], query.visible(entities)], dim=1)

    def _features(self, stack: Tensor) -> Tensor:
        features = torch.cat([scale(stack) for scale in self.scales], dim=1)
        return self.fusion.of(stack.shape[1])(features) if isinstance(self.fusion, PerArity) else features

    def query_vectors(self, tables: Tables, queries: list[Query]) -> Tensor:
        # Only the filters differ between arities. All else runs once on the joined blocks.
        stacks = [self._stack(block) for block in tables.embed(queries)]
        planes = self.norm(self.input_dropout(torch.cat([stack.flatten() for stack in stacks])))
        parts = planes.split([stack.numel() for stack in stacks])
        rows = torch.cat([self._features(part.view_as(stack)) for part, stack in zip(parts, stacks, strict=True)])
        return rows if isinstance(self.fusion, PerArity) else self.fusion(rows)
