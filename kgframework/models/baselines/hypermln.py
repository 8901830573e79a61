import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from kgframework.errors import UserError
from kgframework.facts import Batch, Facts, Graph, Schema
from kgframework.models.baselines.hype import HSimplE
from kgframework.models.blocks.rules import Network
from kgframework.models.presets import defaults_from
from kgframework.models.tables import Tables


class HyperMLN(HSimplE):
    """HyperMLN (Chen et al., CIKM 2022): HSimplE and a Markov logic network of mined rules, which teach each other.

        y_t = 1 for a training fact, else σ(score(t) / T)          p_t = σ(mean weight of the rules that conclude t)

    The epochs are cut into `rounds`. Between two, the rules' weights are fitted so that p matches y, and the hidden
    facts with p ≥ `threshold` join the training facts. Ranking is HSimplE's alone. A softmax leaves the level of
    scores open, so `relative`, our addition, takes y = exp((score(t) − the best entity's in the same slot) / T),
    with that difference averaged over the slots.

    The authors start each round from new vectors; we go on. Their σ never exceeds 0.37, and their evaluation filters
    out the hidden facts, which raises its figures; neither is reproduced.
    """

    @defaults_from("hypermln")
    def __init__(
        self,
        schema: Schema,
        rounds: int,
        precision: float,
        threshold: float,
        temperature: float,
        relative: bool,
        **settings: Any,
    ) -> None:
        super().__init__(schema, **settings)
        if rounds < 1 or temperature <= 0:
            raise UserError("model.rounds and model.temperature must be above 0.")
        self.rounds, self.precision, self.threshold = rounds, precision, threshold
        self.temperature, self.relative = temperature, relative
        self.rule_weights = torch.empty(0, dtype=torch.float64)  # all else follows from these and the graph
        self.inferred: Facts | None = None

    def get_extra_state(self) -> Tensor:
        return self.rule_weights

    def set_extra_state(self, state: Tensor) -> None:
        self.rule_weights, self.inferred = state, None

    def start_epoch(self, graph: Graph, epoch: int, epochs: int) -> None:
        new_round = epoch > 0 and epoch * self.rounds // epochs > (epoch - 1) * self.rounds // epochs
        resumed = self.inferred is None and len(self.rule_weights) > 0
        if not (new_round or resumed):
            return
        network = Network.of(graph.facts, self.precision)
        if network.observed.all():  # nothing is hidden
            return
        if new_round:
            self.rule_weights = network.fit(self.beliefs(graph, network)).cpu()
        likely = network.probabilities(self.rule_weights.to(network.rule.device)) >= self.threshold
        self.inferred = network.facts[likely & ~network.observed]

    @torch.no_grad()
    def beliefs(self, graph: Graph, network: Network) -> Tensor:
        """[T] y for the network's facts."""
        facts, tables = network.facts, self.eval().encode(graph)
        slots = torch.arange(facts.slots, device=facts.entity.device)
        score = torch.zeros(len(facts), device=slots.device)
        for chunk in slots[~network.observed[facts.fact]].split(self.queries_per_chunk(tables)):
            queries, chunk = facts.queries(chunk)
            of_slots = self.answer_scores(tables, queries, facts.entity[chunk, None]).squeeze(1)
            if self.relative:
                of_slots -= self.scores(tables, queries).amax(1)
            score.index_add_(0, facts.fact[chunk], of_slots)
        score /= facts.arity * self.temperature
        return torch.where(network.observed, 1, score.exp() if self.relative else score.sigmoid())

    def loss(self, tables: Tables, batch: Batch, recipe_loss: Callable[[Tables, Batch], Tensor]) -> Tensor:
        if not self.inferred:
            return recipe_loss(tables, batch)
        # Each step takes its share of the inferred facts, so that an epoch meets them as often as the others.
        count, device = (
            math.ceil(len(batch.answer) * self.inferred.slots / batch.graph.facts.slots),
            batch.answer.device,
        )
        queries, slots = self.inferred.queries(torch.randint(self.inferred.slots, (count,), device=device))
        rows = torch.cat([batch.answer_row, batch.size + torch.arange(count, device=device)])
        answers = torch.cat([batch.answer, self.inferred.entity[slots]])
        return recipe_loss(tables, Batch(batch.graph, batch.queries + queries, rows, answers))
