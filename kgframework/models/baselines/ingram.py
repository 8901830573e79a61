import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from kgframework.errors import UserError
from kgframework.facts import SUBJECT, Graph, Schema
from kgframework.models.base import ProductModel
from kgframework.models.blocks.links import Links
from kgframework.models.blocks.statements import asked_part
from kgframework.models.features import mean_by, softmax_by
from kgframework.models.presets import defaults_from
from kgframework.models.tables import Embedded, Tables
from kgframework.tensors import spans


def relation_graph(head: Tensor, relation: Tensor, roles: int, bins: int) -> tuple[Tensor, Tensor, Tensor]:
    """The pairs of relations that share a head or a tail, and each pair's bin by affinity, the strongest first.

    Relation `roles + r` is the inverse of r, and the links hold both, so the tails of one are the heads of the other.
    """
    relations = 2 * roles
    key, count = (head * relations + relation).unique(return_counts=True)
    node, played = key // relations, key % relations
    share, size = count.double() / head.bincount()[node], node.bincount()
    left, right = spans((size.cumsum(0) - size)[node], size[node])
    inverse = (played + roles) % relations
    keys = torch.cat([played[left] * relations + played[right], inverse[left] * relations + inverse[right]])
    pairs, place = keys.unique(return_inverse=True)
    # Whole numbers add up alike in any order, so equal affinities get equal ranks on every device.
    terms = (share[left] * share[right] * 2**32).round().long().repeat(2)
    weakness = torch.zeros_like(pairs).index_add_(0, place, -terms)
    rank = torch.searchsorted(weakness.sort().values, weakness)
    return pairs // relations, pairs % relations, rank * bins // max(len(pairs), 1)


class Attention(nn.Module):
    """x' = ReLU(A x + Σ softmax(y · LeakyReLU(B [x; m]) + bias) C m) over the messages m to x, for each head."""

    def __init__(self, dim: int, message: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.of_itself, self.of_receiver = nn.Linear(dim, dim), nn.Linear(dim, dim)
        self.of_message = nn.Linear(message, 2 * dim, bias=False)
        self.logit = nn.Parameter(nn.init.xavier_normal_(torch.empty(heads, dim // heads)))

    def forward(self, x: Tensor, receiver: Tensor, messages: Tensor, bias: Tensor | float = 0.0) -> Tensor:
        key, value = self.of_message(messages).unflatten(1, (2, self.heads, -1)).unbind(1)
        mixed = leaky_relu(key + self.of_receiver(x).index_select(0, receiver).view_as(key), 0.2)
        logits = (mixed * self.logit).sum(2) + bias  # [M, heads]
        weights = softmax_by(receiver, len(x), logits)
        heard = logits.new_zeros(x.shape).index_add_(0, receiver, (weights[..., None] * value).flatten(1))
        return (heard + self.of_itself(x)).relu()


class Encoder(nn.Module):
    def __init__(
        self, dim: int, entity_hidden: int, relation_hidden: int, layers: int, heads: int, bins: int, redraw: bool
    ) -> None:
        super().__init__()
        self.dim, self.bins, self.redraw = dim, bins, redraw
        self.relation_in, self.relation_out = nn.Linear(dim, relation_hidden), nn.Linear(relation_hidden, dim)
        self.entity_in, self.entity_out = nn.Linear(dim, entity_hidden), nn.Linear(entity_hidden, dim)
        self.bin_bias = nn.Parameter(torch.zeros(layers, bins, heads))
        self.relation_layers = nn.ModuleList(Attention(relation_hidden, relation_hidden, heads) for _ in range(layers))
        self.entity_layers = nn.ModuleList(
            Attention(entity_hidden, entity_hidden + relation_hidden, heads) for _ in range(layers)
        )
        for module in self.modules():
            if isinstance(module, nn.Linear):  # torch's own start is so small that the noise fades to a constant
                nn.init.xavier_normal_(module.weight)
        nn.init.ones_(self.entity_out.bias)  # a product of three vectors near 0 has no gradient

    def noise(self, rows: int, device: torch.device) -> Tensor:
        """[rows, d] Outside training the draw is always the same, so that scores can be repeated."""
        if self.training and self.redraw:
            return torch.rand(rows, self.dim, device=device) * 2 - 1
        return torch.rand(rows, self.dim, generator=torch.Generator().manual_seed(0)).to(device) * 2 - 1

    def forward(self, graph: Graph) -> Tables:
        links, device = Links.of(graph), graph.facts.entity.device
        head, tail = torch.cat([links.head, links.tail]), torch.cat([links.tail, links.head])
        along = torch.cat([links.role, links.role + graph.roles])
        relation, node = self.noise(2 * graph.roles + links.nodes, device).split([2 * graph.roles, links.nodes])

        relation = self.relation_in(relation)
        receiver, sender, bin_ = relation_graph(head, along, graph.roles, self.bins)
        for layer, bias in zip(self.relation_layers, self.bin_bias, strict=True):
            relation = layer(relation, receiver, relation.index_select(0, sender), bias.index_select(0, bin_))

        # Each node also hears itself, along the mean of the relations that enter it.
        node, itself = self.entity_in(node), torch.arange(links.nodes, device=device)
        entering = relation.index_select(0, along)
        entering = torch.cat([entering, mean_by(tail, links.nodes, entering)])
        sender, receiver = torch.cat([head, itself]), torch.cat([tail, itself])
        for layer in self.entity_layers:
            node = layer(node, receiver, torch.cat([node.index_select(0, sender), entering], dim=1))
        entity, role = self.entity_out(node[: graph.entities]), torch.cat(self.relation_out(relation).chunk(2), dim=1)
        return Tables(entity.float(), node.new_zeros(graph.relations, 0), role.float())


class InGram(ProductModel):
    """InGram (Lee et al., ICML 2023) on the binary graph of `Links`. It has no tables: every vector starts as noise.

    Relations attend to those that they share entities with, with a bias by the rank of the affinity
    HᵀD_H⁻²H + TᵀD_T⁻²T, where H and T count each entity's links as head and tail. Then entities attend to their
    links [x; r]. Both steps are `Attention`. The score of o is Σ s ⊙ r ⊙ o. The virtual entity of a longer query is
    the mean of its visible entities, and a candidate is scored by the link from there.

    A role's vector is [r; r⁻¹], and we ask for a subject as (o, r⁻¹, ?); the authors' score cannot tell the two ends
    apart. They split the whole graph into messages and targets for each update; our steps are the framework's.
    They draw new noise for each update. On a fixed graph we keep one draw, which tells the ids apart, unless `redraw`.
    """

    @defaults_from("ingram")
    def __init__(
        self,
        schema: Schema,
        dim: int,
        entity_hidden: int,
        relation_hidden: int,
        layers: int,
        heads: int,
        bins: int,
        redraw: bool,
    ) -> None:
        if entity_hidden % heads or relation_hidden % heads:
            raise UserError(f"model.entity_hidden and model.relation_hidden must be multiples of model.heads={heads}.")
        super().__init__(Encoder(dim, entity_hidden, relation_hidden, layers, heads, bins, redraw or schema.inductive))

    def query(self, query: Embedded) -> Tensor:
        if query.ids.arity == 2:
            predicate, inverse = query.role[query.ids.kind == SUBJECT].chunk(2, dim=1)
            link = torch.where((asked_part(query.ids) == SUBJECT)[:, None], inverse, predicate)
        else:
            _, link = query.at_hidden(query.role).chunk(2, dim=1)
        return query.visible(query.entity).mean(1) * link
