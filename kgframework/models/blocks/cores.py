"""What the models with a core tensor share: normalisation around the core, and the contraction of a dense one."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from kgframework.errors import UserError
from kgframework.facts import Query, Schema
from kgframework.models.base import ProductModel
from kgframework.models.blocks.layers import Dropout
from kgframework.models.blocks.positions import Init, initialiser
from kgframework.models.tables import Lookup, Tables


def contract(core: Tensor, modes: Tensor, free: Tensor) -> Tensor:
    """[size, rows] For each row, the `core` [size] * k summed against its `modes` [k, size, rows], bar the `free` one.

    The core is read as a matrix, with half its modes on each side. The side without the free mode takes one matrix
    product, and what remains is the square root of the core's size. The free mode must hold ones.
    """
    count, size, rows = modes.shape
    half = count // 2
    matrix = core.reshape(size**half, -1)

    def outer(vectors: Tensor) -> Tensor:
        product, *others = vectors.unbind()
        for vector in others:
            product = (product[:, None] * vector).flatten(0, 1)
        return product

    result = modes.new_zeros(size, rows)
    for mine, other, weights in (slice(half), slice(half, count), matrix), (slice(half, count), slice(half), matrix.T):
        chosen = ((free >= (mine.start or 0)) & (free < mine.stop)).nonzero().squeeze(1)
        own = modes.index_select(2, chosen)
        rest = (weights @ outer(own[other])) * outer(own[mine])
        sums = [rest.unflatten(0, (size**mode, size, -1)).sum((0, 2)) for mode in range(len(own[mine]))]
        place = (free[chosen] - (mine.start or 0)).expand(1, size, -1)
        result = result.index_copy(1, chosen, torch.stack(sums).gather(0, place).squeeze(0).to(result.dtype))
    return result


class Norm(nn.BatchNorm1d):
    """Batch normalisation that takes a lone row, too: by the running statistics."""

    def forward(self, x: Tensor) -> Tensor:
        if len(x) > 1:
            return super().forward(x)
        return nn.functional.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)


class CoreModel(ProductModel):
    """The frame of GETD and S2S. A subclass writes the core's `contraction`.

        z = core(BN(r), Drop(BN(e_i)) for the visible slots i)          score(e) = Drop(BN(z)) · e

    Candidates are not normalised, so a fact's score depends on which slot is hidden.
    """

    def __init__(
        self,
        schema: Schema,
        dim: int,
        input_dropout: float,
        hidden_dropout: float,
        init: Sequence[float] | None,
        authors: Init,
    ) -> None:
        super().__init__(Lookup(schema, entity=dim, relation=dim, init=initialiser(init and (0, 0.1), authors)))
        self.arities = schema.arities
        relation_norm, self.entity_norm, self.output_norm = Norm(dim), Norm(dim), Norm(dim)
        # A lone relation has no variance, so normalising it would only blow up the lag of the running mean.
        self.relation_norm = relation_norm if schema.relations > 1 else nn.Identity()
        self.input_dropout, self.hidden_dropout = Dropout(input_dropout), Dropout(hidden_dropout)
        if init is not None:  # it describes the factors, which are what the normalisation puts out
            mean, deviation = init
            nn.init.constant_(relation_norm.bias, mean)
            nn.init.constant_(self.entity_norm.bias, mean)
            nn.init.constant_(self.entity_norm.weight, deviation)

    def contraction(self, modes: Tensor, free: Tensor) -> Tensor:
        """[B, d] from `modes` [B, n + 1, d]: the relation, then the entities, with ones in the `free` [B] mode."""
        raise NotImplementedError

    def query_vectors(self, tables: Tables, queries: list[Query]) -> Tensor:
        # All arities are normalised together: statistics of one alone would not be those that evaluation uses.
        blocks = tables.embed(queries)
        relations = self.relation_norm(torch.cat([block.relation for block in blocks])).split(list(map(len, blocks)))
        visible = [block.visible(block.entity).flatten(0, 1) for block in blocks]
        entities = self.input_dropout(self.entity_norm(torch.cat(visible))).split(list(map(len, visible)))
        rows = []
        for query, relation, shown in zip(queries, relations, entities, strict=True):
            if query.arity not in self.arities:
                trained = ", ".join(map(str, self.arities))
                raise UserError(f"This model was trained on facts of {trained} entities, not {query.arity}.")
            shown = shown.unflatten(0, (len(query), -1))
            place = (query.visible_slots + 1)[..., None].expand_as(shown)
            modes = nn.functional.pad(relation[:, None], (0, 0, 0, query.arity), value=1).scatter(1, place, shown)
            rows.append(self.contraction(modes, query.hidden_slot + 1))
        return self.hidden_dropout(self.output_norm(torch.cat(rows).float()))
