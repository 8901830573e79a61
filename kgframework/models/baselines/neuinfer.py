import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from kgframework.errors import UserError
from kgframework.facts import Query, Schema
from kgframework.models.blocks.pairs import Groups, PairModel, Scorer, uniform_by_width
from kgframework.models.blocks.statements import asked_part, least_qualifier, triple
from kgframework.models.features import lookup_or_features
from kgframework.models.presets import defaults_from
from kgframework.models.tables import Embedded


class NeuInfer(PairModel):
    """NeuInfer (Guan et al., ACL 2020): the validity of the triple, and its compatibility with each qualifier.

        p = σ(A F([s; r; o]))          q = σ(A' min_i ReLU(G [s; r; o; a_i; v_i]))

    F is a ReLU network with the widths `layers`. A binary fact has the probability p, and any other λp + (1 - λ)q
    with λ = `validity`. The score is its logit. The authors also train on facts with a wrong predicate or key.

    `biases` are the first biases of p and q. The logit is flat in q unless λp ≪ q ≪ 1, so a softmax wants them low.
    """

    @defaults_from("neuinfer")
    def __init__(
        self,
        schema: Schema,
        dim: int,
        layers: Sequence[int],
        hidden: int,
        validity: float,
        biases: Sequence[float],
        dropout: float,
    ) -> None:
        super().__init__(lookup_or_features(schema, entity=dim, role=dim, init=uniform_by_width), dropout)
        if not layers or len(biases) != 2 or not 0 < validity < 1:
            raise UserError("model.layers needs a width, model.biases two numbers, and model.validity one in (0, 1).")
        self.shares = math.log(validity), math.log1p(-validity)
        self.pair_width = 2 * sum(layers) + 3 * hidden
        self.first = nn.Linear(3 * dim, layers[0])
        steps = [(nn.ReLU(inplace=True), nn.Linear(*widths)) for widths in itertools.pairwise([*layers, 1])]
        self.valid = nn.Sequential(*itertools.chain(*steps))
        self.of_triple, self.of_pair = nn.Linear(3 * dim, hidden), nn.Linear(2 * dim, hidden, bias=False)
        self.compatible = nn.Linear(hidden, 1)
        nn.init.constant_(steps[-1][1].bias, biases[0])
        nn.init.constant_(self.compatible.bias, biases[1])

    def grouping(self, query: Query) -> tuple[Tensor, Tensor]:
        return asked_part(query), torch.zeros_like(query.relation)

    def scorer(self, query: Embedded, groups: Groups) -> Scorer:
        stacked = triple(query).flatten(1)
        first = self.first(stacked)
        s, _, o = self.first.weight.T.chunk(3)
        into_first = torch.stack([s, o, torch.zeros_like(s)])

        def validity(candidates: Tensor) -> Tensor:
            return self.valid(groups.add(groups.linear(candidates, into_first), first)).squeeze(2)

        if query.ids.arity == 2:
            return validity

        moved, fixed = least_qualifier(query, self.of_pair(torch.cat([query.role, query.entity], dim=2)))
        of_triple = self.of_triple(stacked)
        s, _, o = self.of_triple.weight.T.chunk(3)
        into_pairs = torch.stack([s, o, self.of_pair.weight.T.chunk(2)[1]])

        def score(candidates: Tensor) -> Tensor:
            own = groups.linear(candidates, into_pairs)
            least = groups.add(own, of_triple + moved) - groups.add(own, moved - fixed).relu_()
            p, q = validity(candidates).float(), self.compatible(least.relu_()).squeeze(2).float()
            return self._log_mixture(p, q) - self._log_mixture(-p, -q)

        return score

    def _log_mixture(self, p: Tensor, q: Tensor) -> Tensor:
        return torch.logaddexp(logsigmoid(p) + self.shares[0], logsigmoid(q) + self.shares[1])
