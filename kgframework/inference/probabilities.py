"""The chance that a fact is true. A fact that the model reads is judged with itself left out."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from kgframework.evaluation.columns import in_column
from kgframework.facts import Facts, Graph, Query
from kgframework.index import Index
from kgframework.keys import fact_keys, filled_keys, like_together, query_keys, slot_keys
from kgframework.models.base import Chances, Model
from kgframework.models.tables import Tables
from kgframework.tensors import NONE, best_columns, find, spans
from kgframework.terminal import progress

LISTED = 16  # answers of a model that has no shortlist of its own
ROOM = 10  # a question is taken to have a further answer at most this many times as often as its role's queries do
TINY = 1e-7


class Calibration(NamedTuple):
    """Beta calibration (Kull et al., 2017). The defaults leave a probability as it is."""

    low: float = 1.0
    high: float = 1.0
    shift: float = 0.0

    def __call__(self, p: Tensor) -> Tensor:
        return (self.terms(p) @ p.new_tensor(self)).sigmoid() * (p > 0)

    @staticmethod
    def terms(p: Tensor) -> Tensor:
        return torch.stack([p.clamp_min(1e-30).log(), -(1 - p).clamp_min(1e-5).log(), torch.ones_like(p)], dim=-1)


def in_chunks(facts: Facts, slots: Tensor, size: int, what: str) -> Iterator[tuple[list[Query], Tensor]]:
    """The queries that hide `slots`, and the slots in the order of their rows. Like queries lie together."""
    slots = slots[like_together(facts, slots)]
    return map(facts.queries, progress(slots.split(size) if len(slots) else [], what))


def keys_and_roles(queries: list[Query]) -> tuple[Tensor, Tensor]:
    return torch.cat(list(map(query_keys, queries))), torch.cat([query.asked_role for query in queries])


def further_answers(index: Index) -> Tensor:
    """[roles, 2] How often a query of each role goes on to a second answer, and from any later one to the next."""

    def count() -> Tensor:
        known = index.known
        earlier = (torch.arange(len(known.key), device=known.key.device) - find(known.key, known.key)[0]).clamp_max(2)
        counts = (3 * index.facts.role[known.slot] + earlier).bincount(minlength=3 * index.roles)
        first, second, later = counts.view(-1, 3).T
        rate = (second + 0.1) / (first + 1)
        return torch.stack([rate, (later + rate) / (second + later + 1)], dim=1)

    return index.part("further answers", count)


@dataclass(frozen=True, eq=False)
class Judge:
    """Gives probabilities on the graph that a model reads. One without `chances` needs a fitted `calibration`."""

    model: Model
    tables: Tables
    graph: Graph  # on the model's device
    calibration: Calibration

    def chances(self, queries: list[Query], without: Tensor | None = None, include: Tensor | None = None) -> Chances:
        keys, role = keys_and_roles(queries)
        if self.model.chances:
            found = self.model.chances(self.tables, queries, without=without, include=include)
        else:
            found = self._from_scores(queries, keys, role, include)
        room = self.room(keys, role)[:, None]
        room = room if without is None else room.where((without == NONE)[:, None], 1)
        return found._replace(
            probability=self.calibration(found.probability) * room, unprompted=found.unprompted * room
        )

    def room(self, keys: Tensor, role: Tensor, but: Tensor | int = 0) -> Tensor:
        """[B] The most probability that is left beside the known answers: little for a second birthplace."""
        known = self.answer_counts(keys) - but
        return (ROOM * further_answers(self.graph.index)[role, (known > 1).long()]).clamp_max(1).where(known > 0, 1)

    def answer_counts(self, keys: Tensor) -> Tensor:
        return find(self.graph.index.known.key, keys)[1]

    def competing(self, slots: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The `room` of some of the graph's slots. Where it is short: a row and a slot for each known answer."""
        known = self.graph.index.known
        room = self.room(keys := known.key_of_slot[slots], self.graph.facts.role[slots], but=1)
        first, count = find(known.key, keys)
        row, place = spans(first, count * (room < 1))
        return room, row, known.slot[place]

    def _from_scores(self, queries: list[Query], keys: Tensor, role: Tensor, include: Tensor | None) -> Chances:
        """Each new answer's share under the softmax."""
        scores, index = self.model.scores(self.tables, queries).float(), self.graph.index
        allowed = in_column([index], role, scores.shape[1]) if self.graph.table else index.degree > 0
        new = scores.where(allowed, -torch.inf)
        new[index.known.answers(keys)] = -torch.inf
        entity = best_columns(new, min(LISTED, new.shape[1]))[1]
        if include is not None:
            entity[:, -1] = include.where((entity != include[:, None]).all(1), entity[:, -1])
        share = new.softmax(1).gather(1, entity).nan_to_num()
        return Chances(entity, new.gather(1, entity), share, share, None, lambda: scores)

    def rivals(self, facts: Facts, slots: Tensor, what: str = "Judging") -> Iterator[tuple[Tensor, Chances]]:
        """For chunks of `slots`: the chances of the entity in each and of its rivals, with its fact left out."""
        without = self.graph.index.fact_with(fact_keys(facts))
        for queries, chunk in in_chunks(facts, slots, self.model.queries_per_chunk(self.tables), what):
            yield chunk, self.chances(queries, without[facts.fact[chunk]], facts.entity[chunk])

    def _alone(self, facts: Facts, slots: Tensor) -> Tensor:
        """[2, slots] Scores and probabilities, with no regard to the other known answers' own probabilities."""
        found = torch.zeros(2, facts.slots, device=slots.device)
        for chunk, chances in self.rivals(facts, slots):
            found[:, chunk] = of_listed(chances, facts.entity[chunk])
        return found[:, slots]

    def of_known(self, slots: Tensor) -> Tensor:
        """The probabilities of some of the graph's slots. Answers for which their query has no room compete."""
        if not self.model.chances:  # it cannot forget a fact that it has learned
            return torch.full(slots.shape, torch.nan, device=slots.device)
        room, row, other = self.competing(slots)
        judged, which = torch.cat([slots, other]).unique(return_inverse=True)
        own, rival = self._alone(self.graph.facts, judged)[1][which].split([len(slots), len(row)])
        total = torch.zeros_like(own).index_add_(0, row, rival.logit(TINY).exp())
        return own * (room + (1 - room) * (own.logit(TINY).exp() / total).clamp_max(1))

    def of_facts(self, facts: Facts) -> tuple[Tensor, Tensor]:
        """[F] each: the mean score of a fact's slots, and a probability from the mean of their log-odds.

        A slot that has to compete with a known answer is not outvoted: its probability is the most that the fact gets.
        """
        index, found = self.graph.index, torch.zeros(2, facts.slots, device=facts.entity.device)
        held = (index.fact_with(fact_keys(facts)) != NONE)[facts.fact]
        found[:, ~held] = self._alone(facts, (~held).nonzero().squeeze(1))
        found[1, held] = self.of_known(self.slots_with(slot_keys(facts)[held], facts.role[held], facts.entity[held]))
        free = self.room(slot_keys(facts), facts.role, but=held.long()) == 1
        most = found.new_ones(len(facts)).scatter_reduce_(0, facts.fact, found[1].masked_fill(free, 1), "amin")
        found[1] = found[1].logit(TINY)
        score, odds = found.new_zeros(2, len(facts)).index_add_(1, facts.fact, found) / facts.arity
        return score, odds.sigmoid().minimum(most)

    def slots_with(self, keys: Tensor, role: Tensor, entity: Tensor) -> Tensor:
        """The graph's slots in which each `entity` answers the query with that key, which must be known."""
        facts = self.graph.facts
        fact = self.graph.index.fact_with(filled_keys(keys, role, entity))
        row, slot = spans(facts.start[fact], facts.arity[fact])
        own = (facts.role[slot] == role[row]) & (facts.entity[slot] == entity[row])
        return torch.zeros_like(fact).scatter_reduce_(0, row[own], slot[own], "amax")


def of_listed(chances: Chances, entity: Tensor) -> Tensor:
    """[2, B] The score and the probability of one listed `entity` [B] in each row."""
    own = (chances.entity == entity[:, None]) & chances.score.isfinite()
    return torch.stack([chances.score, chances.probability]).where(own, 0).sum(2)


def of_answers(chances: Chances, entity: Tensor, score: Tensor) -> Tensor:
    """The probabilities of `entity` [B, T]. One that is not listed is put beside the last that is, by its `score`."""
    listed = chances.score.isfinite()
    ordered, order = chances.entity.masked_fill(~listed, NONE).sort(1)
    place = order.gather(1, torch.searchsorted(ordered, entity.contiguous()).clamp_max(order.shape[1] - 1))
    least, last = chances.score.where(listed, torch.inf).min(1, keepdim=True)
    unlisted = chances.probability.gather(1, last) * (score - least).clamp_max(0).exp()
    found = (chances.entity.gather(1, place) == entity) & listed.gather(1, place)
    return chances.probability.gather(1, place).where(found, unlisted)
