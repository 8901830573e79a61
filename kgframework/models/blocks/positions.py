"""Blocks of the models that tell a fact's entities apart by position and multiply their vectors."""

from collections.abc import Callable, Sequence
from functools import partial, reduce

import torch
from torch import Tensor, nn

from kgframework.errors import UserError
from kgframework.facts import Schema
from kgframework.models.tables import Embedded

Init = Callable[[Tensor], object]


def initialiser(normal: Sequence[float] | None, authors: Init = nn.init.xavier_normal_) -> Init:
    """Draws with the mean and deviation in `normal`, or as the authors do if that is None.

    A product of many small factors vanishes, and its gradient with it. Factors near 1 do not, at any arity.
    """
    if normal is None:
        return authors
    if len(normal) != 2 or normal[1] < 0:
        raise UserError(f"model.init must be null or [mean, standard deviation], not {list(normal)}.")
    return partial(nn.init.normal_, mean=normal[0], std=normal[1])


def multiply(factors: Tensor) -> Tensor:
    """[B, k, ...] -> [B, ...] The element-wise product. The gradient of `Tensor.prod` is several times slower."""
    return reduce(torch.mul, factors.unbind(1))


def leading(per_position: Tensor, arity: int) -> Tensor:
    """[B, A, ...] -> [B, arity, ...] What belongs to the positions that a fact has."""
    if arity > per_position.shape[1]:
        raise UserError(f"This model was trained on facts of up to {per_position.shape[1]} entities, not {arity}.")
    return per_position[:, :arity]


class Rotation(nn.Module):
    """Rotates the vector at position i = 0, 1, ... left by ⌊i · width / A⌋ entries, where A is the largest arity."""

    left: Tensor
    right: Tensor

    def __init__(self, schema: Schema, width: int) -> None:
        super().__init__()
        shift = torch.arange(schema.arities[-1])[:, None] * width // schema.arities[-1]
        self.register_buffer("left", (torch.arange(width) + shift) % width, persistent=False)
        self.register_buffer("right", (torch.arange(width) - shift) % width, persistent=False)

    def forward(self, query: Embedded) -> Tensor:
        """[B, n − 1, width] The visible entities, rotated."""
        index = leading(self.left.expand(len(query), -1, -1), query.ids.arity)
        return query.visible(query.entity.gather(2, index))

    def back(self, query: Embedded, vectors: Tensor) -> Tensor:
        """[B, width] Rotating a query vector right spares rotating every candidate left."""
        return vectors.gather(1, self.right.index_select(0, query.ids.hidden_slot))
