"""The chance that a fact is true. A fact that the model reads is judged with itself left out."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from kgframework.facts import Facts, Graph, Query
from kgframework.keys import fact_keys
from kgframework.models.base import Chances, Model
from kgframework.models.tables import Tables
from kgframework.tensors import NONE
from kgframework.terminal import progress


def in_chunks(facts: Facts, slots: Tensor, size: int, what: str) -> Iterator[tuple[list[Query], Tensor]]:
    """The queries that hide `slots`, and the slots in the order of their rows. Like queries lie together."""
    slots = slots[((facts.arity[facts.fact[slots]] << 32) + facts.role[slots]).argsort(stable=True)]
    return map(facts.queries, progress(slots.split(size) if len(slots) else [], what))


@dataclass(frozen=True, eq=False)
class Judge:
    """Asks a model that has `chances` about the graph that it reads."""

    model: Model
    tables: Tables
    graph: Graph  # on the model's device

    def chances(self, queries: list[Query], without: Tensor | None = None, include: Tensor | None = None) -> Chances:
        assert self.model.chances
        return self.model.chances(self.tables, queries, without=without, include=include)

    def rivals(self, facts: Facts, slots: Tensor, what: str = "Judging") -> Iterator[tuple[Tensor, Chances]]:
        """For chunks of `slots`: the chances of the entity in each and of its rivals, with its fact left out."""
        without = self.graph.index.fact_with(fact_keys(facts))
        for queries, chunk in in_chunks(facts, slots, self.model.queries_per_chunk(self.tables), what):
            yield chunk, self.chances(queries, without[facts.fact[chunk]], facts.entity[chunk])

    def of_slots(self, facts: Facts, slots: Tensor) -> tuple[Tensor, Tensor]:
        """The score and the probability of the entity in each of `slots`, given the rest of its fact."""
        score, probability = torch.zeros(2, facts.slots, device=slots.device)
        for chunk, chances in self.rivals(facts, slots):
            own = (chances.entity == facts.entity[chunk, None]) & chances.score.isfinite()
            score[chunk] = chances.score.where(own, 0).sum(1)
            probability[chunk] = (chances.probability * own).sum(1)
        return score[slots], probability[slots]

    def of_facts(self, facts: Facts) -> tuple[Tensor, Tensor]:
        """[F] each: scores, which are 0 for a fact of the graph, and probabilities, from the slots' mean log-odds."""
        score, probability = self.of_slots(facts, torch.arange(facts.slots, device=facts.entity.device))
        score, odds = (
            x.new_zeros(len(facts)).index_add_(0, facts.fact, x) / facts.arity for x in (score, probability.logit(1e-7))
        )
        return score.where(self.graph.index.fact_with(fact_keys(facts)) == NONE, 0), odds.sigmoid()


def of_answers(chances: Chances, entity: Tensor, score: Tensor) -> Tensor:
    """The probabilities of `entity` [B, T]. One that is not listed gets its share by `score`."""
    listed = chances.score.isfinite()
    ordered, order = chances.entity.masked_fill(~listed, -1).sort(1)
    place = order.gather(1, torch.searchsorted(ordered, entity.contiguous()).clamp_max(order.shape[1] - 1))
    rate = chances.probability.sum(1, keepdim=True) / chances.score.exp().sum(1, keepdim=True).clamp_min(1e-9)
    unlisted = score.exp() * rate.clamp_max(1)
    found = (chances.entity.gather(1, place) == entity) & listed.gather(1, place)
    return chances.probability.gather(1, place).where(found, unlisted)
