from collections.abc import Sequence

import torch
from torch import Tensor

from kgframework.facts import Query, Schema
from kgframework.models.base import Product, ProductModel
from kgframework.models.blocks.layers import Dropout
from kgframework.models.blocks.positions import initialiser, leading, multiply
from kgframework.models.presets import defaults_from
from kgframework.models.tables import Embedded, Lookup, Tables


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
        return self.dropout(query.relation * multiply(query.visible(own)))

    def products(self, tables: Tables, queries: list[Query], candidates: Tensor | None) -> list[Product]:
        """One for each position that is asked."""
        vectors, position = self.query_vectors(tables, queries), torch.cat([query.hidden_slot for query in queries])
        keys = tables.entities(candidates).chunk(self.positions, dim=1)
        rows = {asked: (position == asked).nonzero().squeeze(1) for asked in position.unique().tolist()}
        return [Product(own, vectors[own], keys[asked].contiguous()) for asked, own in rows.items()]

    def answer_scores(self, tables: Tables, queries: list[Query], answers: Tensor) -> Tensor:
        vectors, position = self.query_vectors(tables, queries), torch.cat([query.hidden_slot for query in queries])
        keys = tables.entities(answers).unflatten(2, (self.positions, -1))
        return (keys[torch.arange(len(keys), device=keys.device), :, position] * vectors[:, None]).sum(2)
