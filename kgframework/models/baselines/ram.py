from collections.abc import Sequence

import torch
from torch import Tensor, nn

from kgframework.facts import Schema
from kgframework.models.base import ProductModel
from kgframework.models.blocks.layers import Dropout, PerArity
from kgframework.models.blocks.positions import Init, initialiser, multiply
from kgframework.models.presets import defaults_from
from kgframework.models.tables import Embedded, Lookup


class Patterns(nn.Module):
    """The basis patterns of one arity, each a distribution over a fact's n · μ entity parts."""

    def __init__(self, bases: int, arity: int, parts: int, init: Init) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.empty(bases, arity, parts))
        init(self.logits)

    def forward(self) -> Tensor:  # [K, n · μ]
        return self.logits.flatten(1).softmax(1)


class RAM(ProductModel):
    """RAM (Liu et al., WWW 2021): each role of a relation mixes K shared role vectors U and patterns Q.

        α_a = softmax(V[r, a])          u_a = Σ_k α_ak U_k          P_a = Σ_k α_ak softmax(Q_k)
        score = Σ_a Σ Drop(u_a) ⊙ Π_i Σ_j P_a[i, j] Drop(e_i[j])

    An entity is μ = `parts` vectors e[j]. Candidates get no dropout, as in the authors' code. A pattern sums to 1 over
    n slots, which shrinks scores by about n^n; `balanced` is our remedy, and makes it sum to n.
    """

    @defaults_from("ram")
    def __init__(
        self,
        schema: Schema,
        dim: int,
        parts: int,
        bases: int,
        role_dropout: float,
        entity_dropout: float,
        balanced: bool,
        init: Sequence[float] | None,
    ) -> None:
        draw = initialiser(None if init is None else (0, 1))  # roles that begin alike are slow to come apart
        tables = Lookup(schema, entity=parts * dim, relation=schema.arities[-1] * bases, init=initialiser(init))
        draw(tables.relation)
        super().__init__(tables)
        self.multiplicity, self.balanced = parts, balanced
        self.basis = nn.Parameter(torch.empty(bases, dim))
        draw(self.basis)
        self.patterns = PerArity(schema, lambda arity: Patterns(bases, arity, parts, draw))
        self.role_dropout, self.entity_dropout = Dropout(role_dropout), Dropout(entity_dropout)

    def context(self, query: Embedded) -> Tensor:
        """[B, n − 1, μ · d] The visible entities."""
        return query.visible(query.entity)

    def query(self, query: Embedded) -> Tensor:
        arity = query.ids.arity
        bases = self.patterns.of(arity)() * (arity if self.balanced else 1)
        mixture = query.relation.unflatten(1, (-1, len(bases)))[:, :arity].softmax(2)  # [B, a, K]
        patterns = (mixture @ bases).unflatten(2, (arity, self.multiplicity)).transpose(1, 2)  # [B, i, a, μ]
        shown = query.visible(patterns.flatten(2)).unflatten(2, (arity, self.multiplicity))
        entities = self.entity_dropout(self.context(query)).unflatten(2, (self.multiplicity, -1))  # [B, n − 1, μ, d]
        product = self.role_dropout(mixture @ self.basis) * multiply(shown @ entities)  # [B, a, d]
        return (query.at_hidden(patterns).mT @ product).flatten(1)
