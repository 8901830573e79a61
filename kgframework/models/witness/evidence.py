"""From queries to cases: a shortlist of candidates for each, and the evidence on them as numbers that name no id."""

from dataclasses import dataclass

import torch
from torch import Tensor

from kgframework.facts import Graph
from kgframework.models.witness.leads import KINDS, Asked, Columns, Leads, direct, joining, nearby, repeats, walks
from kgframework.models.witness.record import Record, role_fit
from kgframework.models.witness.squares import Squares, squares
from kgframework.tensors import NONE, spans

Pairs = tuple[Tensor, Tensor]  # rows and entities

OUT = -1e4  # the log-probability of what cannot be
JOINING = 4  # facts looked up for each pair of an anchor and a shortlisted candidate
POOLED, FEATURES = 6 * KINDS, 6 * KINDS + 23
EMBEDDED = FEATURES - 6  # the feature that says whether the belief comes from an embedding


@dataclass(frozen=True, eq=False)
class Guess:
    """What the embeddings make of some queries."""

    logits: Tensor  # [B, N]
    blind: Tensor | None = None  # [B, N] marks the logits that rest on names which they never met


@dataclass(frozen=True, eq=False)
class Cases(Columns):
    """What the judge reads. K is the length of a shortlist."""

    features: Tensor  # [B, K, FEATURES], then the measures of the squares; the first POOLED sum up the leads
    belief: Tensor  # [B, K + 1] log-probabilities before judging; the last is of all other entities together


@dataclass(frozen=True, eq=False)
class Inquiry:
    """Cases, and what lies behind them."""

    cases: Cases
    shortlist: Tensor  # [B, K]
    belief: Tensor  # [B, N] log-probabilities, OUT for known answers
    leads: Leads  # to the shortlist
    rates: Tensor  # [L, 3]
    squares: Squares | None

    def place(self, answer: Tensor) -> Tensor:
        """[B] Where each row's answer stands in its shortlist, or K."""
        listed = self.shortlist == answer[:, None]
        return listed.long().argmax(1).where(listed.any(1), listed.shape[1])

    def witnesses(self, answer: int) -> tuple[Tensor, Tensor]:
        """The facts of the leads and squares that point to `answer`, and the strength of those, strongest first."""
        ways = [(self.leads.candidate, self.leads.facts, _strength(self.leads, self.rates))]
        if self.squares is not None:
            ways.append((self.squares.candidate, self.squares.facts, self.squares.share))
        candidate, trails, strength = map(torch.cat, zip(*ways, strict=True))
        trails, strength = trails[own := candidate == answer], strength[own]
        strength = strength[:, None].expand_as(trails)[trails != NONE]
        facts, of_lead = trails[trails != NONE].unique(return_inverse=True)
        total = strength.new_zeros(len(facts)).index_add_(0, of_lead, strength)
        total, order = total.sort(descending=True, stable=True)
        return facts[order], total


class Evidence:
    """Reads one graph. Its indexes are built when they are first needed."""

    def __init__(self, graph: Graph, shortlist: int, fanout: int, trials: int, squares: int) -> None:
        self.graph, self.length, self.fanout, self.trials = graph, min(shortlist, graph.entities), fanout, trials
        self.squares = squares

    def inquire(self, asked: Asked, guess: Guess | None) -> Inquiry:
        index, record = self.graph.index, Record(self.graph, self.fanout, self.trials)
        known = index.known.answers(asked.key)
        found = nearby(index, asked)
        far = Leads.cat([repeats(asked), walks(index, asked, self.fanout)])
        leads = Leads.cat([far, direct(index, asked, found)])
        rates = record.rates(asked, leads)

        # A hunch adds up the evidence with no learning. It and the embeddings name half of the shortlist each.
        roles, of_row = asked.role.unique(return_inverse=True)
        fit = torch.stack([role_fit(index, role) for role in roles.tolist()])
        hunch = (fit[..., 1] + 1e-3 / self.graph.entities).index_select(0, of_row)
        hunch.view(-1).index_add_(0, leads.row * self.graph.entities + leads.candidate, _strength(leads, rates))
        hunch = _normalised(hunch.log_(), known)
        belief, embedded = _belief(hunch, guess, known)
        first = belief.topk(self.length // 2).indices
        second = hunch.scatter(1, first, -torch.inf).topk(self.length - self.length // 2).indices
        shortlist = torch.cat([first, second], dim=1)

        # A hub's facts were only sampled, so those that join it to the shortlist are now looked up.
        between = index.links.between(asked.anchor[:, None], shortlist[..., None])
        near = direct(index, asked, torch.cat([found, joining(index, between, JOINING)]))
        leads, rates = Leads.cat([far, near]), torch.cat([rates[: len(far.row)], record.rates(asked, near)])
        place = self._places(shortlist)[leads.row, leads.candidate].long()
        listed = (place != NONE).nonzero().squeeze(1)
        leads, rates, place = leads[listed], rates[listed], place[listed]

        beliefs = belief.gather(1, shortlist)
        rest = (1 - beliefs.exp().sum(1)).clamp_min(1e-6).log()
        columns = [
            *_standing(beliefs),
            *_standing(hunch.gather(1, shortlist)),
            *self._profile(shortlist, fit[of_row[:, None], shortlist]),
            *self._ties(asked, shortlist, between[1]),
            *(column[:, None].expand_as(beliefs) for column in [embedded, *self._query(asked, known), rest]),
        ]
        features = [_pooled(leads, place, rates, *shortlist.shape), torch.stack(columns, dim=2)]
        closing = squares(index, asked, shortlist, self.squares) if self.squares else None
        features += [closing.measures] if closing else []
        cases = Cases(torch.cat(features, dim=2), torch.cat([beliefs, rest[:, None]], dim=1))
        return Inquiry(cases, shortlist, belief, leads, rates, closing)

    def _places(self, shortlist: Tensor) -> Tensor:
        """[B, N] Each entity's place in the shortlist, or NONE."""
        places = torch.arange(self.length, dtype=torch.int16, device=shortlist.device).expand_as(shortlist)
        return places.new_full((len(shortlist), self.graph.entities), NONE).scatter_(1, shortlist, places)

    def _query(self, asked: Asked, known: Pairs) -> list[Tensor]:
        """How much the graph has to say about each query."""
        degree = self.graph.index.degree[asked.anchor].log1p() * (asked.anchor != NONE)
        answers = torch.bincount(known[0], minlength=len(degree))
        return [1 / asked.visible, degree[:, 0], degree.amax(1), answers.log1p()]

    def _profile(self, shortlist: Tensor, fit: Tensor) -> list[Tensor]:
        """What speaks for a candidate whatever the visible entities are."""
        degree, times = self.graph.index.degree[shortlist], fit[..., 0]
        return [degree.log1p(), 1 / (1 + degree), times.log1p(), 1 / (1 + times), *_log(fit[..., 1:], 1e-7).unbind(2)]

    def _ties(self, asked: Asked, shortlist: Tensor, shared: Tensor) -> list[Tensor]:
        """From the numbers of links [B, K, A] between the candidates and the anchors."""
        facts = self.graph.facts
        row, slot = spans(facts.start[asked.without], facts.arity[asked.without] * (asked.without != NONE))
        ours, theirs = (
            torch.zeros_like(ids).index_add_(0, row, (ids[row] == facts.entity[slot, None]).long())
            for ids in (shortlist, asked.anchor)
        )
        shared = (shared - ours[..., None] * theirs[:, None]).clamp_min(0)
        anchors = (asked.anchor != NONE).sum(1, keepdim=True)
        share = _log(shared / self.graph.index.degree[asked.anchor].clamp_min(1)[:, None], 1e-4)
        return [shared.sign().sum(2) / anchors, shared.log1p().sum(2) / anchors, share.sum(2) / anchors, share[..., 0]]


def _belief(hunch: Tensor, guess: Guess | None, known: Pairs) -> tuple[Tensor, Tensor]:
    """[B, N] The embeddings' log-probabilities, or the hunch where they have none; and [B] 1 if a row has any."""
    if guess is None:
        return hunch, hunch.new_zeros(len(hunch))
    belief = _normalised(guess.logits, known)
    if guess.blind is None:
        return belief, hunch.new_ones(len(hunch))
    return hunch.where(guess.blind, belief).log_softmax(1), 1 - guess.blind.all(1).float()


def _pooled(leads: Leads, place: Tensor, rates: Tensor, rows: int, length: int) -> Tensor:
    """[B, K, POOLED] Four sums and two maxima over a candidate's leads of each kind."""
    cell = (leads.row * length + place) * KINDS + leads.kind
    cells = rows * length * KINDS

    def pool(values: Tensor, how: str, floor: float) -> Tensor:
        return _log(rates.new_zeros(cells).scatter_reduce_(0, cell, values, how), floor)

    columns = [
        pool(torch.ones_like(leads.weight), "sum", 0.5),
        pool(leads.weight, "sum", 1e-3),
        pool(rates[:, 0], "sum", 1e-3),
        pool(rates[:, 2] * leads.weight, "sum", 1e-4),
        pool(rates[:, 0], "amax", 1e-2),
        pool(rates[:, 1], "amax", 1e-3),
    ]
    return torch.stack(columns, dim=1).view(rows, length, POOLED)


def _strength(leads: Leads, rates: Tensor) -> Tensor:
    return (rates[:, 0] * rates[:, 2] * leads.weight).sqrt()


def _log(x: Tensor, floor: float) -> Tensor:
    return (x / floor).log1p()


def _normalised(logits: Tensor, known: Pairs) -> Tensor:
    logits[known] = OUT
    return logits.log_softmax(1)


def _standing(log_p: Tensor) -> list[Tensor]:
    """A candidate's log-probability, how far it lies behind the best, and its rank in the shortlist."""
    log_p = log_p.clamp_min(-20)
    ahead = log_p.shape[1] - torch.searchsorted(log_p.sort().values, log_p, right=True)
    return [log_p, log_p - log_p.amax(1, keepdim=True), ahead.log1p()]
