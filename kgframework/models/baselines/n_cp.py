from collections.abc import Sequence

import torch
from torch import Tensor

from kgframework.facts import Schema
from kgframework.models.base import ProductModel
from kgframework.models.blocks.layers import Dropout
from kgframework.models.blocks.positions import initialiser, leading, multiply
from kgframework.models.presets import defaults_from
from kgframework.models.tables import Embedded, Lookup


class NCP(ProductModel):
    """n-CP (Liu et al., WWW 2020), also called m-CP: the canonical polyadic decomposition of the tensor of facts.

        score = Σ Drop(r ⊙ Π_i e_i^(i))

    An entity has an unrelated vector e^(i) for each position up to the dataset's largest arity.
    """

    @defaults_from("n_cp")
    def __init__(self, schema: Schema, dim: int, dropout: float, init: Sequence[float] | None) -> None:
        super().__init__(Lookup(schema, entity=schema.arities[-1] * dim, relation=dim, init=initialiser(init)))
        self.positions, self.dropout = schema.arities[-1], Dropout(dropout)

    def query(self, query: Embedded) -> Tensor:
        vectors = query.entity.unflatten(2, (self.positions, -1)).transpose(1, 2)  # [B, A, n, d]
        own = leading(vectors, query.ids.arity).diagonal(dim1=1, dim2=2).mT
        product = self.dropout(query.relation * multiply(query.visible(own)))
        # Zeros meet the candidate's other vectors, so that one matrix product serves rows that hide different slots.
        asked = query.ids.hidden_slot[:, None] == torch.arange(self.positions, device=product.device)
        return (asked[..., None] * product[:, None]).flatten(1)
