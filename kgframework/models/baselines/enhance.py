import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from kgframework.facts import Query, Schema
from kgframework.kernels import tanh, weighted_sum
from kgframework.models.blocks.layers import Dropout, PerArity
from kgframework.models.blocks.pairs import Groups, PairModel, Scorer
from kgframework.models.presets import defaults_from
from kgframework.models.tables import Embedded, Lookup


class Attention(nn.Module):
    """W_n as its three blocks, and a_n."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.receiver, self.sender, self.relation = (nn.Linear(dim, dim, bias=False) for _ in range(3))
        self.logit = nn.Linear(dim, 1, bias=False)


class EnhancE(PairModel):
    """EnhancE (Wang et al., WWW 2023 Companion): each entity attends to the others of its fact.

        x_i = f_i(e_i)          z_ij = W_n [x_i; x_j; r]          α_ij = softmax_{j ≠ i} LeakyReLU(a_n · z_ij)
        score = Σ r ⊙ Π_i (W x_i + b + tanh(Σ_{j ≠ i} α_ij z_ij))

    f_i is HypE's: `filters` of width 1 that belong to position i, then a shared linear layer. This is the model that
    the authors' code runs, which leaves out the paper's update of r. b starts at 1, so that long products have a
    gradient. z_ij is a sum of three terms, so a candidate's are made once per position.
    """

    @defaults_from("enhance")
    def __init__(self, schema: Schema, dim: int, filters: int, stride: int, dropout: float) -> None:
        read = len(range(0, dim, stride))  # the filters never meet an entity's other entries
        super().__init__(Lookup(schema, entity=read, relation=dim), dropout)
        self.pair_width = 4 * min(schema.arities[-1], 8) * dim
        self.filters = nn.Parameter(torch.randn(schema.arities[-1], filters))
        self.project = nn.Parameter(torch.randn(filters, read, dim) * (filters * read) ** -0.5)
        self.project_bias = nn.Parameter(torch.zeros(dim))
        self.attention = PerArity(schema, lambda _: Attention(dim))
        self.keep = nn.Linear(dim, dim)
        nn.init.ones_(self.keep.bias)
        self.product_dropout = Dropout(dropout)

    def grouping(self, query: Query) -> tuple[Tensor, Tensor]:
        return query.hidden_slot, torch.zeros_like(query.relation)

    def scorer(self, query: Embedded, groups: Groups) -> Scorer:
        arity, layer = query.ids.arity, self.attention.of(query.ids.arity)
        assert isinstance(layer, Attention)
        maps = torch.einsum("ic,ckd->ikd", self.filters[:arity], self.project)
        x = query.visible(torch.einsum("bik,ikd->bid", query.entity, maps)) + self.project_bias
        relation = layer.relation(query.relation)[:, None]
        kept, received, sent = self.keep(x), layer.receiver(x) + relation, layer.sender(x)  # [B, n - 1, d]
        received_logit, sent_logit = layer.logit(received), layer.logit(sent).mT

        # What the visible slots tell each other. A binary fact's has no neighbour, and so gives this no weight.
        itself = torch.eye(arity - 1, dtype=torch.bool, device=x.device)
        logits = leaky_relu(received_logit + sent_logit, 0.2).masked_fill(itself, -1e4)
        heard, mass = logits.softmax(2) @ sent, logits.logsumexp(2, keepdim=True).to(sent.dtype)
        slots = [its.contiguous() for its in torch.stack([kept, received + heard, heard], dim=2).unbind(1)]
        weights = self.product_dropout(query.relation)

        @groups.pairwise
        def own_factor(own_kept: Tensor, own_received: Tensor, own_heard: Tensor) -> Tensor:
            return groups.spread(own_kept) + tanh(groups.add(own_received, relation[:, 0]) + own_heard)

        @groups.pairwise
        def times_slot(product: Tensor, own_sent: Tensor, share: Tensor, its: Tensor) -> Tensor:
            its_kept, without, its_heard = its[:, :, None].unbind(1)
            return product * (its_kept + tanh(without.addcmul(share[..., None], groups.spread(own_sent) - its_heard)))

        def score(candidates: Tensor) -> Tensor:
            own = groups.linear(candidates, maps) + self.project_bias.to(sent.dtype)
            own_received, own_sent = layer.receiver(own), layer.sender(own)
            own_logit = groups.spread(layer.logit(own_received)).mT + layer.logit(relation)
            attention = leaky_relu(own_logit + sent_logit.mT, 0.2).softmax(1)  # [B, n - 1, K]
            product = own_factor(self.keep(own), own_received, attention.mT @ sent if arity > 2 else sent)
            shares = (leaky_relu(received_logit + groups.spread(layer.logit(own_sent)).mT, 0.2) - mass).sigmoid()
            for share, its in zip(shares.transpose(0, 1).contiguous(), slots, strict=True):
                product = times_slot(product, own_sent, share, its)
            return weighted_sum(product, weights)

        return score
