"""From queries to a shortlist of candidates for each, with the evidence on them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from kgframework.facts import Graph
from kgframework.models.witness import features
from kgframework.models.witness.paths import Anchors, Columns, Paths, direct, joining, nearby, repeats, walks
from kgframework.models.witness.rule_stats import RuleStats, role_fit
from kgframework.models.witness.squares import Squares, squares
from kgframework.tensors import NONE

Pairs = tuple[Tensor, Tensor]  # rows and entities

OUT = -1e4  # the log-probability of what cannot be
JOINING = 4  # facts looked up for each pair of an anchor and a shortlisted candidate


@dataclass(frozen=True, eq=False)
class Logits:
    """What the embeddings make of some queries."""

    logits: Tensor  # [B, N]
    blind: Tensor | None = None  # [B, N] marks the logits that rest on names which they never met


@dataclass(frozen=True, eq=False)
class Inputs(Columns):
    """What the reranker reads. K is the length of a shortlist."""

    features: Tensor  # [B, K, features], as `features.py` names them
    prior: Tensor  # [B, K + 1] log-probabilities before reranking; the last is of all other entities together


@dataclass(frozen=True, eq=False)
class Shortlist:
    """The K likeliest candidates of each query, and the evidence on them."""

    inputs: Inputs
    entity: Tensor  # [B, K]
    prior: Tensor  # [B, N] log-probabilities, OUT for known answers
    paths: Paths  # to the shortlist
    rates: Tensor  # [L, 3]
    squares: Squares | None

    def place(self, answer: Tensor) -> Tensor:
        """[B] Where each row's answer stands in its shortlist, or K."""
        listed = self.entity == answer[:, None]
        return listed.long().argmax(1).where(listed.any(1), listed.shape[1])

    def reasons(self, answer: int) -> tuple[Tensor, Tensor]:
        """The facts of the paths and squares that point to `answer`, and the strength of those, strongest first."""
        ways = [(self.paths.candidate, self.paths.facts, _strength(self.paths, self.rates))]
        if self.squares is not None:
            ways.append((self.squares.candidate, self.squares.facts, self.squares.share))
        candidate, trails, strength = map(torch.cat, zip(*ways, strict=True))
        trails, strength = trails[own := candidate == answer], strength[own]
        strength = strength[:, None].expand_as(trails)[trails != NONE]
        facts, of_path = trails[trails != NONE].unique(return_inverse=True)
        total = strength.new_zeros(len(facts)).index_add_(0, of_path, strength)
        total, order = total.sort(descending=True, stable=True)
        return facts[order], total


class Evidence:
    """Reads one graph. Its indexes are built when they are first needed."""

    def __init__(self, graph: Graph, shortlist: int, fanout: int, trials: int, squares: int) -> None:
        self.graph, self.length, self.fanout, self.trials = graph, min(shortlist, graph.entities), fanout, trials
        self.squares = squares

    def gather(self, asked: Anchors, guess: Logits | None) -> Shortlist:
        index, stats = self.graph.index, RuleStats(self.graph, self.fanout, self.trials)
        known = index.known.answers(asked.key)
        found = nearby(index, asked)
        far = Paths.cat([repeats(asked), walks(index, asked, self.fanout)])
        paths = Paths.cat([far, direct(index, asked, found)])
        rates = stats.rates(asked, paths)

        # The rule score adds up the evidence with no learning. It and the embeddings name half of the shortlist each.
        roles, of_row = asked.role.unique(return_inverse=True)
        fit = torch.stack([role_fit(index, role) for role in roles.tolist()])
        rule_score = (fit[..., 1] + 1e-3 / self.graph.entities).index_select(0, of_row)
        rule_score.view(-1).index_add_(0, paths.row * self.graph.entities + paths.candidate, _strength(paths, rates))
        rule_score = _normalised(rule_score.log_(), known)
        prior, embedded = _prior(rule_score, guess, known)
        first = prior.topk(self.length // 2).indices
        second = rule_score.scatter(1, first, -torch.inf).topk(self.length - self.length // 2).indices
        shortlist = torch.cat([first, second], dim=1)

        # A hub's facts were only sampled, so those that join it to the shortlist are now looked up.
        between = index.links.between(asked.anchor[:, None], shortlist[..., None])
        near = direct(index, asked, torch.cat([found, joining(index, between, JOINING)]))
        paths, rates = Paths.cat([far, near]), torch.cat([rates[: len(far.row)], stats.rates(asked, near)])
        place = self._places(shortlist)[paths.row, paths.candidate].long()
        listed = (place != NONE).nonzero().squeeze(1)
        paths, rates, place = paths[listed], rates[listed], place[listed]

        priors = prior.gather(1, shortlist)
        rest = (1 - priors.exp().sum(1)).clamp_min(1e-6).log()
        columns = [
            *features.standing(priors),
            *features.standing(rule_score.gather(1, shortlist)),
            *features.of_candidate(index, shortlist, fit[of_row[:, None], shortlist]),
            *features.of_links(index, asked, shortlist, between[1]),
            *(x[:, None].expand_as(priors) for x in [embedded, *features.of_query(index, asked, known[0]), rest]),
        ]
        parts = [features.of_paths(paths, place, rates, *shortlist.shape), torch.stack(columns, dim=2)]
        closing = squares(index, asked, shortlist, self.squares) if self.squares else None
        parts += [closing.measures] if closing else []
        inputs = Inputs(torch.cat(parts, dim=2), torch.cat([priors, rest[:, None]], dim=1))
        return Shortlist(inputs, shortlist, prior, paths, rates, closing)

    def _places(self, shortlist: Tensor) -> Tensor:
        """[B, N] Each entity's place in the shortlist, or NONE."""
        places = torch.arange(self.length, dtype=torch.int16, device=shortlist.device).expand_as(shortlist)
        return places.new_full((len(shortlist), self.graph.entities), NONE).scatter_(1, shortlist, places)


def _prior(rule_score: Tensor, guess: Logits | None, known: Pairs) -> tuple[Tensor, Tensor]:
    """[B, N] The embeddings' log-probabilities, or the rule score where they have none; and [B] 1 if a row has any."""
    if guess is None:
        return rule_score, rule_score.new_zeros(len(rule_score))
    prior = _normalised(guess.logits, known)
    if guess.blind is None:
        return prior, rule_score.new_ones(len(rule_score))
    return rule_score.where(guess.blind, prior).log_softmax(1), 1 - guess.blind.all(1).float()


def _strength(paths: Paths, rates: Tensor) -> Tensor:
    return (rates[:, 0] * rates[:, 2] * paths.weight).sqrt()


def _normalised(logits: Tensor, known: Pairs) -> Tensor:
    logits[known] = OUT
    return logits.log_softmax(1)
