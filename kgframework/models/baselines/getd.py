"""n-TuckER and GETD, the two models for facts of a single arity."""

from collections.abc import Sequence
from functools import partial, reduce

import torch
from torch import Tensor, nn

from kgframework.errors import UserError
from kgframework.facts import Schema
from kgframework.models.blocks.cores import CoreModel, contract
from kgframework.models.presets import defaults_from

LARGEST_CORE = 2**28  # entries: 4 GB with the gradient and Adam's moments


class OneArity(CoreModel):
    """Refuses mixed arities. Its authors draw the first vectors with a deviation of 0.001."""

    def __init__(
        self, schema: Schema, dim: int, input_dropout: float, hidden_dropout: float, init: Sequence[float] | None
    ) -> None:
        super().__init__(schema, dim, input_dropout, hidden_dropout, init, partial(nn.init.normal_, std=1e-3))
        if len(schema.arities) > 1:
            raise UserError(
                f"This model has one core for one arity, but the facts have {', '.join(map(str, schema.arities))} "
                "entities. Take a dataset of one arity, such as dataset=jf17k_4, or model=s2s, which has a core each."
            )


class NTuckER(OneArity):
    """n-TuckER (Liu et al., WWW 2020): the Tucker decomposition, with a dense core W of d^(n + 1) entries.

        z = W ×_0 r ×_1 e_1 ... ×_n e_n, without the hidden slot

    No code is published, so it takes GETD's frame. `dim=None` picks the largest d up to 100 that keeps the core within
    `entries`.
    """

    @defaults_from("n_tucker")
    def __init__(
        self,
        schema: Schema,
        dim: int | None,
        entries: int,
        input_dropout: float,
        hidden_dropout: float,
        init: Sequence[float] | None,
    ) -> None:
        modes = schema.arities[-1] + 1
        dim = dim or max((size for size in range(2, 101) if size**modes <= entries), default=2)
        super().__init__(schema, dim, input_dropout, hidden_dropout, init)
        if dim**modes > LARGEST_CORE:
            raise UserError(f"A core of {dim}^{modes} entries is too large. Lower model.dim, or take model=getd.")
        self.core = nn.Parameter(torch.empty([dim] * modes).uniform_(-0.1, 0.1))

    def contraction(self, modes: Tensor, free: Tensor) -> Tensor:
        return contract(self.core, modes.permute(1, 2, 0), free).T


class GETD(OneArity):
    """GETD (Liu et al., WWW 2020): n-TuckER whose core is a tensor ring of n + 1 factors Z_j of size d × R × R.

        M_j = Σ_a x_j[a] Z_j[a], with x = (r, e_1, ..., e_n)          z[a] = tr(Z_m[a] M_m+1 ... M_n M_0 ... M_m−1)

    The ring has a factor per mode, as in every published setting, so the core itself is never built.
    """

    @defaults_from("getd")
    def __init__(
        self,
        schema: Schema,
        dim: int,
        rank: int,
        input_dropout: float,
        hidden_dropout: float,
        init: Sequence[float] | None,
    ) -> None:
        super().__init__(schema, dim, input_dropout, hidden_dropout, init)
        self.ring = nn.Parameter(torch.empty(schema.arities[0] + 1, dim, rank, rank).uniform_(-0.1, 0.1))

    def contraction(self, modes: Tensor, free: Tensor) -> Tensor:
        order, counts = free.argsort(stable=True), torch.bincount(free, minlength=len(self.ring)).tolist()
        factors, rank = self.ring.flatten(2).unbind(), self.ring.shape[-1]
        parts = []
        for hidden, rows in enumerate(modes.index_select(0, order).split(counts)):
            if len(rows):
                around = [*range(hidden + 1, len(factors)), *range(hidden)]
                chain = reduce(torch.bmm, ((rows[:, j] @ factors[j]).view(-1, rank, rank) for j in around))
                parts.append(chain.flatten(1) @ factors[hidden].view(-1, rank, rank).mT.flatten(1).T)
        return torch.cat(parts).index_select(0, order.argsort())
