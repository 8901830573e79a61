"""Ranges, look-ups and joins on tensors of ids."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import torch
from torch import Tensor

NONE = -1  # stands for an id that is absent
GROUP = 64  # columns that `best_columns` passes over together

Range = tuple[Tensor, Tensor]  # the starts and the lengths of some ranges


class Movable:
    """Gives a dataclass of tensors, or of other such dataclasses, a `to(device)`."""

    def to(self: Any, device: torch.device | str) -> Any:
        """Returns the same object if nothing has to move, so that what it has cached is kept."""

        def move(value: Any) -> Any:
            if isinstance(value, list):
                return [move(item) for item in value]
            return value.to(device) if isinstance(value, Tensor | Movable) else value

        moved = {f.name: move(getattr(self, f.name)) for f in fields(self)}
        return self if all(value is getattr(self, name) for name, value in moved.items()) else replace(self, **moved)


class Columns:
    """Gives a dataclass of tensors with a common first dimension the means to pick and join rows."""

    def __getitem__(self, rows: Tensor) -> Self:
        return type(self)(*(column.index_select(0, rows) for column in vars(self).values()))

    @classmethod
    def cat(cls, parts: list[Self]) -> Self:
        return cls(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))


def scramble(x: Tensor) -> Tensor:
    """SplitMix64: a one-to-one map of int64 that spreads each input bit over the output, alike on every machine."""
    x = x + (0x9E3779B97F4A7C15 - 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64), (31, 1)):
        x ^= (x >> shift).bitwise_and_(2 ** (64 - shift) - 1)  # the mask makes the shift unsigned
        x *= factor
    return x


def take(values: Tensor, rows: Tensor) -> Tensor:
    """`values[rows]` for rows [R] from 0 up, which on a CPU this gives five times sooner."""
    return values.index_select(0, rows)


def spans(starts: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Unroll the ranges `start .. start + length`: for each element, the number of its range and its value.

    >>> spans(torch.tensor([5, 0]), torch.tensor([2, 3]))
    (tensor([0, 0, 1, 1, 1]), tensor([5, 6, 0, 1, 2]))
    """
    owner = torch.repeat_interleave(lengths)
    shift = starts - (lengths.cumsum(0) - lengths)
    return owner, torch.arange(len(owner), device=starts.device) + take(shift, owner)


def sample(starts: Tensor, lengths: Tensor, cap: Tensor | int) -> tuple[Tensor, Tensor]:
    """Like `spans`, but a range of more than `cap` elements gives only that many, evenly spaced.

    >>> sample(torch.tensor([0, 10]), torch.tensor([1, 6]), cap=2)
    (tensor([0, 1, 1]), tensor([ 0, 10, 13]))
    """
    taken = lengths.clamp_max(cap)
    owner, place = spans(torch.zeros_like(starts), taken)
    return owner, take(starts, owner) + (place * take(lengths.double() / taken, owner)).long()


def find(ordered: Tensor, low: Tensor, width: Tensor | int = 1) -> Range:
    """Where the values `low .. low + width` lie in an ascending tensor."""
    first = torch.searchsorted(ordered, low)
    return first, torch.searchsorted(ordered, low + width) - first


def locate(ordered: Tensor, values: Tensor) -> Tensor:
    """The first place of each of `values` in an ascending tensor, or NONE.

    >>> locate(torch.tensor([2, 5]), torch.tensor([5, 3, 9]))
    tensor([ 1, -1, -1])
    """
    if not len(ordered):
        return torch.full_like(values, NONE)
    place = torch.searchsorted(ordered, values).clamp_max_(len(ordered) - 1)
    return place.masked_fill_(ordered.take(place) != values, NONE)


def first_places(ids: Tensor) -> Tensor:
    """Where each distinct id first occurs, ascending."""
    size = int(ids.max()) + 1 if len(ids) else 0
    first = ids.new_full((size,), len(ids)).scatter_reduce_(0, ids, torch.arange(len(ids), device=ids.device), "amin")
    return first[first < len(ids)].sort().values


def join(keys: Tensor, among: Tensor) -> tuple[Tensor, Tensor]:
    """All pairs (i, j) with keys[i] == among[j]."""
    ordered, order = among.sort(stable=True)
    left, right = spans(*find(ordered, keys))
    return left, order[right]


def best_columns(scores: Tensor, top: int) -> tuple[Tensor, Tensor]:
    """As `scores.topk(top)`, but faster on wide rows: only the `top` groups with the highest maxima are searched."""
    rows, columns = scores.shape
    groups = columns // GROUP
    if groups < 4 * top:
        return scores.topk(top)
    # A group is every `groups`-th column, since a maximum across rows of memory is vectorised.
    leaders = scores[:, : groups * GROUP].unflatten(1, (GROUP, groups)).amax(1).topk(top).indices
    members = leaders[:, :, None] + groups * torch.arange(GROUP, device=scores.device)
    rest = torch.arange(groups * GROUP, columns, device=scores.device).expand(rows, -1)
    searched = torch.cat([members.flatten(1), rest], dim=1)
    best, found = scores.gather(1, searched).topk(top)
    return best, searched.gather(1, found)


@dataclass(frozen=True, eq=False)
class Groups:
    """The places at which each id occurs: those of id i are `members[start[i] : start[i] + count[i]]`, in order."""

    members: Tensor
    start: Tensor
    count: Tensor

    @classmethod
    def of(cls, ids: Tensor, size: int) -> Self:
        count = torch.bincount(ids, minlength=size)
        return cls(ids.argsort(stable=True), count.cumsum(0) - count, count)

    def range(self, ids: Tensor) -> Range:
        return self.start[ids], self.count[ids]
