from collections.abc import Sequence

from torch import Tensor

from kgframework.errors import UserError
from kgframework.facts import Query, Schema
from kgframework.models.blocks.pairs import Groups, PairModel, Scorer
from kgframework.models.blocks.positions import initialiser, leading
from kgframework.models.presets import defaults_from
from kgframework.models.tables import Embedded, Lookup


class ReAlE(PairModel):
    """ReAlE (Fatemi et al., JMLR 2023): J = d / w small windows, each of which votes on the fact.

        score = Σ_j σ(β_rj + Σ_i Σ_k ρ_r[i, k, j] σ(e_i)[k, j])

    Window j holds the entries j, j + J, ... of a vector. The authors' code pads facts with zero vectors, which add a
    constant that β can learn as well. Dropout, which they do not use, acts on the visible entities.
    """

    @defaults_from("reale")
    def __init__(self, schema: Schema, dim: int, window: int, dropout: float, init: Sequence[float] | None) -> None:
        if window < 1 or dim % window:
            raise UserError(f"model.dim={dim} cannot be cut into windows of model.window={window}.")
        windows = dim // window
        tables = Lookup(schema, entity=dim, relation=windows + schema.arities[-1] * dim, init=initialiser(init))
        super().__init__(tables, dropout)
        self.shape, self.pair_width = (window, windows), windows

    def grouping(self, query: Query) -> tuple[Tensor, Tensor]:
        return query.hidden_slot, query.relation

    def scorer(self, query: Embedded, groups: Groups) -> Scorer:
        window, windows = self.shape
        bias, weights = query.relation.tensor_split([windows], dim=1)
        weights = leading(weights.unflatten(1, (-1, window * windows)), query.ids.arity)  # [B, n, d]
        terms = query.visible(weights) * query.visible(query.entity).sigmoid()
        context = bias + terms.view(len(query), -1, windows).sum(1)  # [B, J]
        own_weights = groups.pick(query.at_hidden(weights)).view(-1, 1, window, windows).unbind(2)

        def score(candidates: Tensor) -> Tensor:
            entries = candidates.sigmoid().unflatten(2, self.shape).unbind(2)
            shares = own_weights[0] * entries[0]  # [U, K, J]
            for weight, entry in zip(own_weights[1:], entries[1:], strict=True):
                shares.addcmul_(weight, entry)
            return groups.add(shares, context).sigmoid_().sum(2)

        return score
