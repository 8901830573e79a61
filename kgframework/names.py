"""The names behind the ids."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from torch import Tensor

from kgframework.reading import ROW, Reading


class Names(Sequence[str]):
    """Names in the order of their ids."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._names = list(names)

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, index: Any) -> Any:
        return self._names[index]

    def __contains__(self, name: object) -> bool:
        return name in self.ids

    @cached_property
    def ids(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self._names)}


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The names of all splits. Those that train holds have the lowest ids."""

    entities: Names
    relations: Names
    roles: Names
    labels: dict[str, str] = field(default_factory=dict)  # optional display names of entities
    values: Tensor | None = None  # [N] float64: the number that an entity is, a date as a year with a fraction, or NaN
    relation_labels: dict[str, str] = field(default_factory=dict)  # and of relations and roles
    reading: Reading = field(default_factory=Reading)  # how these names were read

    @property
    def is_table(self) -> bool:
        """Whether the facts are a table's rows, whose roles are its columns."""
        return self.relations[:1] == [ROW] and self.roles[0] not in (f"{ROW}:0", f"{ROW}_h")
