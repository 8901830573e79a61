from typing import Any

from torch import Tensor

from kgframework.facts import Schema
from kgframework.models.baselines.ram import RAM
from kgframework.models.blocks.positions import Rotation
from kgframework.models.presets import defaults_from
from kgframework.models.tables import Embedded


class PosKHG(RAM):
    """PosKHG (Chen et al., Data Science and Engineering 2023): RAM, with visible entities rotated by position.

        e_i ← rotate(e_i, ⌊(i − 1) μ d / A⌋), before it is cut into μ parts

    Candidates are not rotated, as in the authors' code. That code gives the slots before the hidden one the next
    slot's rotation, or none; we give every slot its own.
    """

    @defaults_from("poskhg")
    def __init__(self, schema: Schema, **settings: Any) -> None:
        super().__init__(schema, **settings)
        self.rotation = Rotation(schema, self.multiplicity * self.basis.shape[1])

    def context(self, query: Embedded) -> Tensor:
        return self.rotation(query)
