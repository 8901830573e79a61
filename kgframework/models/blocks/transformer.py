"""A transformer over the few tokens of a fact, whose attention knows how each two tokens are related."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from kgframework.errors import UserError
from kgframework.models.blocks.layers import Dropout


@dataclass(frozen=True, eq=False)
class Tokens:
    """B sequences of T tokens that are laid out alike."""

    vectors: Tensor  # [B, T, d]
    kind: Tensor  # [T] chooses a token's Q, K and V matrices
    edge: Tensor  # [T, T] the type of each pair, or 0 for none
    read: Tensor  # [B] the token whose last state is wanted


def attend(qkv: Tensor, on_query: Tensor | None, on_key: Tensor, on_value: Tensor, dropout: nn.Module) -> Tensor:
    """[B, T, 3, heads, c] -> [B, T, heads, c], with a vector [T, T, c] for each pair of tokens on each of Q, K, V.

    α_ij = softmax_j((q_i + a^Q_ij) · (k_j + a^K_ij) / √c)        z_i = Σ_j α_ij (v_j + a^V_ij)
    """
    query, key, value = qkv.unbind(2)
    logits = torch.einsum("bihc,bjhc->ijbh", query, key) + torch.einsum("bihc,ijc->ijbh", query, on_key)
    if on_query is not None:
        logits = logits + torch.einsum("bjhc,ijc->ijbh", key, on_query) + (on_query * on_key).sum(2)[..., None, None]
    # The batch lies innermost, because a softmax along a last dimension this short is not vectorised.
    weights = dropout((logits * query.shape[3] ** -0.5).softmax(1))
    return torch.einsum("ijbh,bjhc->bihc", weights, value) + torch.einsum("ijbh,ijc->bihc", weights, on_value)


def attend_from(read: Tensor, qkv: Tensor, edges: Tensor, dropout: nn.Module) -> Tensor:
    """[B, heads, c] The same for one token `read` [B] of each sequence, whose `edges` are [2 or 3, B, T, 1, c]."""
    (query, key, value), (on_key, on_value, *on_query) = qkv.unbind(2), edges
    query = sum(on_query, query[torch.arange(len(read), device=read.device), read, None])
    weights = dropout(((query * (key + on_key)).sum(3, keepdim=True) * key.shape[3] ** -0.5).softmax(1))
    return (weights * (value + on_value)).sum(1)


class Layer(nn.Module):
    """The weights of a post-norm layer. All but the attention itself works on the tokens of all blocks at once."""

    def __init__(self, dim: int, feed_forward: int, kinds: int, dropout: float) -> None:
        super().__init__()
        self.qkv = nn.ModuleList(nn.Linear(dim, 3 * dim) for _ in range(kinds))
        self.join = nn.Linear(dim, dim)
        self.feed_forward = nn.Sequential(nn.Linear(dim, feed_forward), nn.GELU(), nn.Linear(feed_forward, dim))
        self.first_norm, self.second_norm = nn.LayerNorm(dim), nn.LayerNorm(dim)
        self.dropout = Dropout(dropout)

    def project(self, x: Tensor, by_kind: list[Tensor], back: Tensor) -> Tensor:  # [M, d] -> [M, 3d]
        if len(self.qkv) == 1:
            return self.qkv[0](x)
        parts = x.index_select(0, torch.cat(by_kind)).split([len(tokens) for tokens in by_kind])
        return torch.cat([qkv(part) for qkv, part in zip(self.qkv, parts, strict=True)]).index_select(0, back)

    def forward(self, x: Tensor, attended: Tensor) -> Tensor:
        x = self.first_norm(x + self.dropout(self.join(attended)))
        return self.second_norm(x + self.dropout(self.feed_forward(x)))


class Transformer(nn.Module):
    """Layers that share their edge vectors, as do their heads. Nothing is padded and there are no positions."""

    def __init__(
        self,
        dim: int,
        layers: int,
        heads: int,
        feed_forward: int,
        dropout: float,
        kinds: int,
        edge_types: int,
        edges_on_query: bool,
    ) -> None:
        super().__init__()
        if layers < 1 or heads < 1 or dim % heads:
            raise UserError(
                f"A transformer needs a layer, and heads that divide model.dim={dim}; it has {heads} heads."
            )
        self.heads, self.kinds = heads, kinds
        self.norm, self.dropout = nn.LayerNorm(dim), Dropout(dropout)
        self.layers = nn.ModuleList(Layer(dim, feed_forward, kinds, dropout) for _ in range(layers))
        self.edges = nn.Parameter(torch.randn(2 + edges_on_query, edge_types, dim // heads) / 2)  # on K, V and Q

    def forward(self, blocks: list[Tokens]) -> Tensor:
        """[Σ B, d] The last state of each sequence's `read` token."""
        x = self.dropout(self.norm(torch.cat([block.vectors.flatten(0, 1) for block in blocks])))
        shapes = [block.vectors.shape[:2] for block in blocks]
        kind = torch.cat([block.kind.repeat(len(block.read)) for block in blocks])
        order = kind.argsort(stable=True)
        by_kind, back = list(order.split(kind.bincount(minlength=self.kinds).tolist())), order.argsort()
        lengths = torch.cat([torch.full_like(block.read, len(block.kind)) for block in blocks])
        read = lengths.cumsum(0) - lengths + torch.cat([block.read for block in blocks])
        table = nn.functional.pad(self.edges, (0, 0, 1, 0))

        for layer in self.layers:
            assert isinstance(layer, Layer)
            parts, attended = layer.project(x, by_kind, back).split([shape.numel() for shape in shapes]), []
            last = layer is self.layers[-1]  # after which nothing reads the other tokens
            for qkv, shape, block in zip(parts, shapes, blocks, strict=True):
                qkv, edge = qkv.view(*shape, 3, self.heads, -1), block.edge[block.read] if last else block.edge
                edges = table.index_select(1, edge.flatten()).unflatten(1, edge.shape)
                if last:
                    attended.append(attend_from(block.read, qkv, edges[..., None, :], self.dropout).flatten(1))
                else:
                    mixed = attend(qkv, edges[2] if len(edges) > 2 else None, edges[0], edges[1], self.dropout)
                    attended.append(mixed.reshape(shape.numel(), -1))
            x = layer(x.index_select(0, read) if last else x, torch.cat(attended))
        return x
