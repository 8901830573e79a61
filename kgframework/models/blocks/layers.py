"""Small layers that several models share."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from kgframework.errors import UserError
from kgframework.facts import Schema


class Dropout(nn.Dropout):
    """Dropout that is several times faster on a CPU: one 64-bit draw decides four elements instead of one."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return x
        if not x.is_cpu or self.p == 1:
            return super().forward(x)
        words = torch.empty(math.ceil(x.numel() / 4), dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.int16)[: x.numel()].view(x.shape)
        threshold = round(self.p * (2**16 - 1)) - 2**15
        keep = torch.ge(draws, threshold, out=draws).to(x.dtype)  # a mask of bool would leave the vectorised kernels
        return x * keep.mul_(1 / (1 - self.p))


class ScalarNorm(nn.BatchNorm1d):
    """Batch norm with one mean and variance for a whole tensor. torch gives a channel to one core, however large."""

    def __init__(self) -> None:
        super().__init__(1)

    def forward(self, x: Tensor) -> Tensor:
        mean, variance = self.running_mean, self.running_var
        assert mean is not None and variance is not None and self.momentum is not None
        if self.training:
            running, dtype = (mean, variance), mean.dtype
            mean = x.mean(dtype=dtype)
            variance = (x.square().mean(dtype=dtype) - mean.square()).clamp_min(0)
            for average, latest in zip(running, (mean, variance), strict=True):
                average.lerp_(latest.detach(), self.momentum)
        scale = self.weight * (variance + self.eps).rsqrt()
        return (x * scale.squeeze()).add_((self.bias - mean * scale).squeeze())


class PerArity(nn.ModuleDict):
    """A layer for each arity of the dataset, made by `make(arity)` and fetched with `of(arity)`."""

    def __init__(self, schema: Schema, make: Callable[[int], nn.Module]) -> None:
        super().__init__({str(arity): make(arity) for arity in schema.arities})

    def of(self, arity: int) -> nn.Module:
        if str(arity) not in self:
            raise UserError(f"This model was trained on facts of {', '.join(self)} entities, not {arity}.")
        return self[str(arity)]
