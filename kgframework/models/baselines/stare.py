import math

import torch
from torch import Tensor, nn

from kgframework.errors import UserError
from kgframework.facts import FURTHER, OBJECT, SUBJECT, Facts, Graph, Schema
from kgframework.models.base import ProductModel
from kgframework.models.blocks.layers import Dropout
from kgframework.models.blocks.statements import as_object_query, complex_product
from kgframework.models.features import lookup_or_features
from kgframework.models.presets import defaults_from
from kgframework.models.tables import Embedded, Lookup, Tables

PREDICATE_SHARE = 0.8


class Layer(nn.Module):
    def __init__(self, dim: int, dropout: float) -> None:
        super().__init__()
        self.of_qualifiers, self.forwards, self.backwards, self.of_itself, self.of_role = (
            nn.Linear(dim, dim, bias=False) for _ in range(5)
        )
        self.loop = nn.Parameter(torch.randn(dim) * (2 / dim) ** 0.5)
        self.dropout, self.norm = Dropout(dropout), nn.BatchNorm1d(dim)

    def forward(self, entity: Tensor, role: Tensor, facts: Facts, slots: list[Tensor]) -> tuple[Tensor, Tensor]:
        """`slots` lists the subjects, the objects and the values."""
        subjects, objects, values = slots

        def read(chosen: Tensor) -> tuple[Tensor, Tensor]:
            return entity.index_select(0, facts.entity[chosen]), role.index_select(0, facts.role[chosen])

        summed = entity.new_zeros(len(facts), entity.shape[1])
        qualifiers = self.of_qualifiers(summed.index_add_(0, facts.fact[values], complex_product(*read(values))))

        def messages(senders: Tensor, receivers: Tensor) -> Tensor:
            source, target = facts.entity[senders], facts.entity[receivers]
            weight = (source.bincount()[source] * target.bincount()[target]).rsqrt()
            sender, predicate = read(senders)
            sent = complex_product(sender, predicate.lerp(qualifiers.to(role.dtype), 1 - PREDICATE_SHARE))
            return torch.zeros_like(entity).index_add_(0, target, sent * weight[:, None])

        total = self.of_itself(complex_product(entity, self.loop))
        total = total + self.dropout(self.forwards(messages(subjects, objects)))
        total = total + self.dropout(self.backwards(messages(objects, subjects)))
        return self.norm(total.float() / 3).tanh(), self.of_role(role).float()


class Encoder(nn.Module):
    def __init__(self, schema: Schema, dim: int, layers: int, message_dropout: float, layer_dropout: float) -> None:
        super().__init__()
        self.tables = lookup_or_features(schema, entity=dim, role=dim)
        phase = 2 * math.pi * torch.rand(schema.roles, dim // 2)
        lookup = self.tables if isinstance(self.tables, Lookup) else self.tables.seen
        lookup.role = nn.Parameter(torch.cat([phase.cos(), phase.sin()], dim=1))
        self.layers = nn.ModuleList(Layer(dim, message_dropout) for _ in range(layers))
        self.dropout = Dropout(layer_dropout)

    def forward(self, graph: Graph) -> Tables:
        tables, part = self.tables(graph), graph.facts.kind.clamp_max(FURTHER)
        slots = [(part == kind).nonzero().squeeze(1) for kind in (SUBJECT, OBJECT, FURTHER)]
        entity, role = tables.entity, tables.role
        for layer in self.layers:
            entity, role = layer(entity, role, graph.facts, slots)
            entity = self.dropout(entity)
        return Tables(entity, tables.relation, role)


class StarE(ProductModel):
    """StarE (Galkin et al., EMNLP 2020): message passing along triples whose predicates their qualifiers modify.

        r_f = 0.8 r + 0.2 W_q Σ_i v_i ∘ a_i          M_λ(x) = W_λ Σ_{f: y → x} y ∘ r_f / √(deg y · deg x)
        x' = tanh(BN((M_forward(x) + M_inverse(x) + W_self (x ∘ r_self)) / 3))          r' = W_r r
        score(e) = e' · A mean(Transformer(s', r', a'_1, v'_1, …))

    ∘ is the complex product. Values are predicted as `as_object_query` says. Unlike the authors' code, we count a
    sender's outgoing and a receiver's incoming edges, so that no message gets the weight 0, and no padding enters the
    mean. Their encoder reads the very facts that a step asks about, which `hide_answers=False` repeats.
    """

    @defaults_from("stare")
    def __init__(
        self,
        schema: Schema,
        dim: int,
        graph_layers: int,
        layers: int,
        heads: int,
        hidden: int,
        dropout: float,
        layer_dropout: float,
        hide_answers: bool,
    ) -> None:
        if dim % 2 or dim % heads:
            raise UserError(f"model.dim must be even and a multiple of model.heads={heads}, not {dim}.")
        super().__init__(Encoder(schema, dim, graph_layers, dropout, layer_dropout))
        self.hide_answers = hide_answers
        self.position = nn.Parameter(torch.randn(schema.arities[-1] - 1, 2, dim) * 0.3)
        self.layers = nn.Sequential(
            *(nn.TransformerEncoderLayer(dim, heads, hidden, dropout, batch_first=True) for _ in range(layers))
        )
        self.output = nn.Linear(dim, dim)

    def query(self, query: Embedded) -> Tensor:
        anchor, predicate, keys, values = as_object_query(query)
        pairs = torch.cat([torch.stack([anchor, predicate], 1)[:, None], torch.stack([keys, values], 2)], dim=1)
        places = torch.arange(pairs.shape[1], device=pairs.device).clamp_max(len(self.position) - 1)
        return self.layers((pairs + self.position.index_select(0, places)).flatten(1, 2)).mean(1)

    def head(self, rows: Tensor) -> Tensor:
        return self.output(rows)
