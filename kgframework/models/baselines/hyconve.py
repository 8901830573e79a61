from collections.abc import Callable

import torch
from torch import Tensor, nn

from kgframework.errors import UserError
from kgframework.facts import Batch, Query, Schema
from kgframework.kernels import weighted_sum
from kgframework.models.blocks.layers import Dropout, PerArity
from kgframework.models.blocks.pairs import BlockNorm, Groups, PairModel, Scorer, some_pairs
from kgframework.models.features import lookup_or_features
from kgframework.models.presets import defaults_from
from kgframework.models.tables import Embedded, Tables


class ArityLayers(nn.Module):
    """The filters W_n, which mix a fact's slots, and the dense layer F_n, as a block for each slot."""

    def __init__(self, arity: int, dim: int) -> None:
        super().__init__()
        self.mix = nn.Parameter(nn.init.xavier_uniform_(torch.empty(8, arity + 1)))
        self.mix_bias = nn.Parameter(torch.zeros(8, 1))
        dense = nn.init.xavier_uniform_(torch.empty(arity * 3 * dim // 2, 4 * dim))
        self.dense = nn.Parameter(dense.view(arity, -1, 4 * dim))
        self.dense_bias = nn.Parameter(torch.zeros(4 * dim))


class HyConvE(PairModel):
    """HyConvE (Wang et al., WWW 2023): a convolution across a fact's slots, and one made by its relation.

        y = W_n BN([r; e_1; …; e_n]) + b_n                 u = [max(y_1, y_2); …; max(y_7, y_8)]
        p_ic = ReLU(pool(g_ic e_i)), g_i = K_i (L r + l)   v = F_n [p_11; …; p_n3] + f_n
        score = w · BN(ReLU(u + v)) + w_0

    This is what the authors' code computes: its 3-D filter is 1 × 1 × (n + 1), and its 2-D filters are 1 × 1. The
    candidates of a query share its part of u and v and its dropout masks; their own part is made once per relation
    and slot. So the dropout on u acts on its inputs. `penalty` weighs the mean squares of the vectors and the norms of
    the layers.
    """

    @defaults_from("hyconve")
    def __init__(self, schema: Schema, dim: int, dropout: float, penalty: float) -> None:
        super().__init__(lookup_or_features(schema, entity=dim, relation=dim, init=nn.init.xavier_uniform_))
        if dim % 2:
            raise UserError(f"model.dim must be even, not {dim}.")
        self.penalty, self.pair_width = penalty, 12 * dim
        self.dropout = Dropout(dropout)
        self.input_norm, self.output_norm = BlockNorm(1), BlockNorm(4 * dim)
        self.of_relation = nn.Linear(dim, 3)
        self.of_position = nn.Parameter(torch.empty(schema.arities[-1], 3, 3).uniform_(-0.5, 0.5))
        self.layers = PerArity(schema, lambda arity: ArityLayers(arity, dim))
        self.output = nn.Linear(4 * dim, 1)

    def grouping(self, query: Query) -> tuple[Tensor, Tensor]:
        return query.hidden_slot, query.relation

    def scorer(self, query: Embedded, groups: Groups) -> Scorer:
        arity, layers = query.ids.arity, self.layers.of(query.ids.arity)
        assert isinstance(layers, ArityLayers)
        inputs = torch.cat([query.relation[:, None], query.entity], dim=1)  # [B, n + 1, d]
        scale, shift = self.input_norm(inputs[..., None], arity)
        gains = torch.einsum("ick,bk->bic", self.of_position[:arity], self.of_relation(query.relation))

        # The first of each two filters is replaced by its lead over the second: max(y_1, y_2) = y_2 + ReLU(y_1 - y_2).
        first, second = torch.cat([layers.mix, layers.mix_bias], dim=1).view(4, 2, -1).unbind(1)
        mix, bias = torch.cat([second, first - second]).split([arity + 1, 1], dim=1)
        base, lead = (mix @ self.dropout(shift.addcmul(inputs, scale)) + bias).view(len(query), 2, -1).unbind(1)
        base = base + self._visible_part(query, gains, layers.dense) + layers.dense_bias
        weights = self.dropout(self.output.weight.expand(len(query), -1))
        own_gains = groups.pick(query.at_hidden(gains))
        own_mix = (mix.T * scale).index_select(0, groups.pick(query.ids.hidden_slot) + 1).view(-1, 2, 1, 4, 1)
        running = self.output_norm.running_map(arity)

        @groups.pairwise
        def output(own_base: Tensor, own_lead: Tensor) -> Tensor:
            hidden = groups.add(own_base, base).add_(groups.add(own_lead, lead).relu_()).relu_()
            gain, offset = self.output_norm(some_pairs(hidden), arity) if self.training else running
            return weighted_sum(hidden, weights * gain) + (weights * offset).sum(1, keepdim=True) + self.output.bias

        def score(candidates: Tensor) -> Tensor:
            dropped = self.dropout(candidates)[:, :, None]
            own_base, own_lead = ((part * dropped).flatten(2) for part in own_mix.unbind(1))
            return output(own_base + groups.linear(self._pooled(own_gains, candidates), layers.dense), own_lead)

        return score

    def _visible_part(self, query: Embedded, gains: Tensor, dense: Tensor) -> Tensor:
        """[B, 4d] The visible slots' share of v. Queries about one fact repeat its slots, so each is read once."""
        slot = query.ids.visible_slots
        held = (query.ids.relation[:, None] << 32) + query.ids.entity.gather(1, slot)
        same = Groups(slot.flatten(), held.flatten().unique(return_inverse=True)[1], shared=True)
        gains, entities = (same.pick(query.visible(x).flatten(0, 1)) for x in (gains, query.entity))
        shares = same.linear(self._pooled(gains, entities[:, None]), dense)
        return shares.index_select(0, same.of_row).view(*slot.shape, -1).sum(1)

    def _pooled(self, gains: Tensor, entities: Tensor) -> Tensor:
        """[..., 3] and [..., K, d] -> [..., K, 3d/2]. A negative gain makes the pooling take the smaller entry."""
        even, odd = self.dropout(entities).unflatten(-1, (-1, 2)).movedim(-1, 0).contiguous()[..., None, :]
        gains, lead = gains[..., None, :, None], (even - odd).relu()
        pooled = (gains.relu() * (odd + lead).relu()).addcmul((-gains).relu(), (lead - even).relu())
        return self.dropout(pooled.flatten(-2))

    def loss(self, tables: Tables, batch: Batch, recipe_loss: Callable[[Tables, Batch], Tensor]) -> Tensor:
        loss = recipe_loss(tables, batch)
        if not self.penalty:
            return loss
        for block in tables.embed(batch.queries):
            arity = block.ids.arity
            used = nn.ModuleList([self.layers.of(arity), self.of_relation, self.output])
            squares = block.relation.square().mean() + arity * block.visible(block.entity).square().mean()
            norms = sum(weight.norm() for weight in [self.of_position, *used.parameters()])
            loss = loss + self.penalty * len(block) / batch.size * (squares + norms)
        return loss
