"""HSimplE and HypE."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from kgframework.errors import UserError
from kgframework.facts import Schema
from kgframework.models.base import ProductModel
from kgframework.models.blocks.layers import Dropout
from kgframework.models.blocks.positions import Rotation, initialiser, leading, multiply
from kgframework.models.presets import defaults_from
from kgframework.models.tables import Embedded, Lookup


class HSimplE(ProductModel):
    """HSimplE (Fatemi et al., IJCAI 2020): a product of entity vectors, each rotated according to its position.

        score = Σ Drop(r ⊙ Π_i rotate(e_i, ⌊(i − 1) d / A⌋))

    A is the dataset's largest arity, where the authors' code always takes 6. A query's candidates share a dropout mask.
    """

    @defaults_from("hsimple")
    def __init__(self, schema: Schema, dim: int, dropout: float, init: Sequence[float] | None) -> None:
        super().__init__(Lookup(schema, entity=dim, relation=dim, init=initialiser(init)))
        self.rotation, self.dropout = Rotation(schema, dim), Dropout(dropout)

    def query(self, query: Embedded) -> Tensor:
        return self.rotation.back(query, query.relation * multiply(self.rotation(query)))

    def head(self, rows: Tensor) -> Tensor:
        return self.dropout(rows)


class HypE(ProductModel):
    """HypE (Fatemi et al., IJCAI 2020): a product of entity vectors, each convolved with its position's filters.

        f_i(e) = W [k_i1 ē; ...; k_iC ē] + b = A_i ē + b          score = Σ Drop(r ⊙ Π_i f_i(Drop(e_i)))

    The filters have the published width of 1, so ē is every `stride`-th entry of e and the others are never read. We
    store only ē, and apply the one matrix A_i in place of the filters and the projection. Candidates get no input
    dropout, and their b, which shifts a row of scores as a whole, is left out.
    """

    @defaults_from("hype")
    def __init__(
        self,
        schema: Schema,
        dim: int,
        filters: int,
        stride: int,
        input_dropout: float,
        dropout: float,
        init: Sequence[float] | None,
    ) -> None:
        if min(filters, stride) < 1:
            raise UserError("model.filters and model.stride must be at least 1.")
        read = len(range(0, dim, stride))
        tables = Lookup(schema, entity=read, relation=dim, init=initialiser(init, nn.init.xavier_uniform_))
        super().__init__(tables)
        self.filters = nn.Linear(schema.arities[-1], filters)  # of the one-hot position
        self.projection = nn.Linear(filters * read, dim)
        self.input_dropout, self.dropout = Dropout(input_dropout), Dropout(dropout)
        if init is not None:  # it describes the factors, so its mean goes into b
            with torch.no_grad():
                tables.entity.sub_(init[0])
                self.projection.bias.add_(init[0])

    def query(self, query: Embedded) -> Tensor:
        filters = leading(self.filters.weight + self.filters.bias[:, None], query.ids.arity)  # [C, n]
        maps = torch.einsum("cn,dch->ndh", filters, self.projection.weight.unflatten(1, (len(filters), -1)))
        factors = torch.einsum("bnh,ndh->bnd", self.input_dropout(query.entity), maps) + self.projection.bias
        product = self.dropout(query.relation * multiply(query.visible(factors)))
        return query.at_hidden(torch.einsum("bd,ndh->bnh", product, maps))
