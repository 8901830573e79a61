from dataclasses import replace

import torch
from torch import Tensor, nn

from kgframework.facts import SUBJECT, Graph, Schema
from kgframework.models.blocks.links import Links
from kgframework.models.blocks.pairs import Groups, PairModel, Scorer
from kgframework.models.blocks.role_graph import PATTERNS, pattern_counts
from kgframework.models.blocks.statements import asked_part, triple
from kgframework.models.features import mean_by, seen_or
from kgframework.models.presets import defaults_from
from kgframework.models.tables import Embedded, Lookup, Tables

# Two relations share an entity as head and head, head and tail, tail and head, or tail and tail.
SHARED_END = [PATTERNS.index(("entity", source, target)) for source in "so" for target in "so"]


class Layer(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.to_head, self.to_tail = nn.Linear(2 * dim, dim), nn.Linear(2 * dim, dim)
        self.of_itself, self.of_role = nn.Linear(dim, dim), nn.Linear(dim, dim)

    def forward(self, node: Tensor, role: Tensor, links: Links) -> tuple[Tensor, Tensor]:
        along = role.index_select(0, links.role)
        to_heads = self.to_head(torch.cat([along, node.index_select(0, links.tail)], dim=1))
        to_tails = self.to_tail(torch.cat([along, node.index_select(0, links.head)], dim=1))
        heard = mean_by(torch.cat([links.head, links.tail]), links.nodes, torch.cat([to_heads, to_tails]))
        return heard + self.of_itself(node), self.of_role(role).float()


class Encoder(nn.Module):
    def __init__(self, schema: Schema, dim: int, bases: int, layers: int) -> None:
        super().__init__()
        self.seen = Lookup(replace(schema, inductive=False), entity=dim, role=bases)
        self.patterns = nn.Parameter(nn.init.xavier_normal_(torch.empty(len(SHARED_END), bases)))
        self.to_role, self.to_head, self.to_tail = (nn.Linear(bases, dim, bias=False) for _ in range(3))
        self.layers = nn.ModuleList(Layer(dim) for _ in range(layers))

    def forward(self, graph: Graph) -> Tables:
        links, rows, seen = Links.of(graph), graph.rows, self.seen(graph)
        coefficients = seen.role
        if rows is not None:
            counts = pattern_counts(links.as_graph(graph.roles))[:, SHARED_END]
            features = counts / counts.sum(1, keepdim=True).clamp_min(1) @ self.patterns
            coefficients = seen_or(seen.role, rows.role, features)
        sides = torch.cat([side(coefficients).index_select(0, links.role) for side in (self.to_head, self.to_tail)])
        node = mean_by(torch.cat([links.head, links.tail]), links.nodes, sides)
        entity = seen.entity if rows is None else seen_or(seen.entity, rows.entity, node[: graph.entities])
        node, role = torch.cat([entity, node[graph.entities :]]), self.to_role(coefficients).float()
        for depth, layer in enumerate(self.layers):
            node, role = layer(node.relu(), role.relu(), links) if depth else layer(node, role, links)
        return Tables(node[: graph.entities], node.new_zeros(graph.relations, 0), role)


class MaKEr(PairModel):
    """MaKEr (Chen et al., IJCAI 2022) with TransE, on the binary graph of `Links`.

        c_r = its own if r is seen, else the mean of the patterns that enter it          r = B c_r
        e = its own if seen, else the mean of B_side c_r over its links
        e' = A_self e + mean over links (r, x) at e of A_side [r; x]          r' = A_r r
        score(s, r, o) = -|s + r - o|

    The norm is L1, and a ReLU stands between layers. The virtual entity of a longer query is the mean
    of e_i + r_i over its visible slots, and a candidate is scored by its link to that. Patterns come from MetaNIR's
    role graph, which counts each as often as it occurs; the authors count it once per pair of relations.
    """

    learns_from_tasks = True

    @defaults_from("maker")
    def __init__(self, schema: Schema, dim: int, bases: int, layers: int) -> None:
        super().__init__(Encoder(schema, dim, bases, layers))
        self.pair_width = 2 * dim

    def scorer(self, query: Embedded, groups: Groups) -> Scorer:
        if query.ids.arity == 2:
            s, r, o = triple(query).unbind(1)
            point = torch.where((asked_part(query.ids) == SUBJECT)[:, None], o - r, s + r)
        else:
            point = query.visible(query.entity + query.role).mean(1) - query.at_hidden(query.role)
        return groups.pairwise(lambda candidates: -(groups.spread(candidates) - point[:, None]).abs().sum(2))
