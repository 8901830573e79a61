"""From queries to a shortlist of candidates for each, with the evidence on them."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from kgframework.facts import Graph
from kgframework.models.witness import features
from kgframework.models.witness.anchors import Anchors
from kgframework.models.witness.lookups import TRAITS, Lookups, Votes
from kgframework.models.witness.order import Order
from kgframework.models.witness.paths import Paths, direct, joining, long_walks, nearby, repeats, walks
from kgframework.models.witness.pool import Pool
from kgframework.models.witness.role_fit import RoleFit
from kgframework.models.witness.rule_stats import RuleStats
from kgframework.models.witness.squares import Squares, squares
from kgframework.tensors import NONE, Columns, take

OUT = -1e4  # the log-probability of what cannot be
NEARBY, JOINING = 32, 4  # facts looked up for an anchor, and for its pair with a shortlisted candidate
LONG_FACTS = 384  # slots of such facts that are read for one query
FEW_ENTITIES = 8192  # up to these, a row over all entities is cheaper than sorting out those with evidence


@dataclass(frozen=True)
class Budget:
    """How much evidence is gathered. `conf/model/witness.yaml` explains the keys."""

    shortlist: int
    fanout: int
    trials: int
    squares: int
    reach: int
    lookups: int

    @property
    def extended(self) -> bool:
        """Whether the reranker reads `features.EXTENDED`, which also brings in numbers and dates."""
        return bool(self.reach or self.lookups)

    @property
    def features(self) -> tuple[str, ...]:
        return (
            features.BASIC + features.SQUARES * bool(self.squares or self.extended) + features.EXTENDED * self.extended
        )


@dataclass(frozen=True, eq=False)
class Logits:
    """What the embeddings make of some queries."""

    logits: Tensor  # [B, N]
    blind: Tensor | None = None  # [B, N] marks the logits that rest on names which they never met


@dataclass(frozen=True, eq=False)
class Inputs(Columns):
    """What the reranker reads. K is the length of a shortlist, and column K stands for all other entities together."""

    features: Tensor  # [B, K, features], as `features.py` names them
    prior: Tensor  # [B, K + 1] log-probabilities before reranking: by the embeddings, or else by the rule score
    rule_score: Tensor  # [B, K + 1]

    @property
    def embedded(self) -> Tensor:
        """[B] Marks the rows whose prior comes from embeddings."""
        return self.features[:, 0, features.BASIC.index("has embedding")] > 0


@dataclass(frozen=True, eq=False)
class Shortlist:
    """The K likeliest candidates of each query, and the evidence on them."""

    inputs: Inputs
    entity: Tensor  # [B, K]
    pool: Pool
    column: Tensor  # [B, K] in the pool
    prior: Tensor  # [B, P] log-probabilities of the pool, OUT for known answers
    paths: Paths  # to the shortlist
    strength: Tensor  # [L] of the paths
    votes: Votes | None
    squares: Squares | None


class Evidence:
    """Reads one graph. What it counts is kept in the graph's index."""

    def __init__(self, graph: Graph, budget: Budget) -> None:
        self.graph, self.index, self.budget = graph, graph.index, budget

    @cached_property
    def effort(self) -> float:
        """A row of a wide table gives many paths that say little, so fewer are followed. Look-ups serve there."""
        arity = self.index.part("median arity", lambda: int(self.graph.facts.arity.median()))
        return min(4 / arity, 1) ** 2 if self.budget.lookups else 1

    @property
    def order(self) -> Order | None:
        return Order.of(self.graph) if self.budget.extended else None

    @property
    def stats(self) -> RuleStats:
        trials = round(self.budget.trials * self.effort**0.5)
        return RuleStats(self.graph, self.paths, trials, replace(self.budget, shortlist=0, squares=0))

    def paths(self, asked: Anchors) -> Paths:
        """The paths that lead anywhere from the queries."""
        return Paths.cat([self._far(asked), *self._near(asked, *self._found(asked))])

    def _far(self, asked: Anchors) -> Paths:
        parts = [repeats(asked), walks(self.index, asked, int(self.budget.fanout * self.effort))]
        parts += [long_walks(self.index, asked, int(self.budget.reach * self.effort))] if self.budget.reach else []
        return Paths.cat(parts + ([self.order.offsets(self.graph, asked)] if self.order else []))

    def _found(self, asked: Anchors) -> tuple[Tensor, Tensor | None]:
        """Some facts of the anchors, and those that are nearest in time."""
        timed = self.order.around(self.graph, asked) if self.order and self.effort > 0.2 else None
        return nearby(self.index, asked, max(int(NEARBY * self.effort), 2)), timed

    def _near(self, asked: Anchors, found: Tensor, timed: Tensor | None) -> list[Paths]:
        in_time = [self.order.timed(self.graph, asked, timed)] if self.order and timed is not None else []
        return [direct(self.index, asked, found, LONG_FACTS if self.budget.extended else None), *in_time]

    def gather(self, asked: Anchors, logits: Logits | None = None, include: Tensor | None = None) -> Shortlist:
        """`include` [B] names an entity that each shortlist must hold, or NONE."""
        graph, index, budget, stats = self.graph, self.index, self.budget, self.stats
        known, (found, timed), far = asked.known_answers(graph), self._found(asked), self._far(asked)
        tried = Paths.cat([far, *self._near(asked, found, timed)])
        rates = stats.rates(asked, tried, tried)
        proposals, votes, clues = [(tried.row, tried.candidate, _strength(tried, rates))], None, None
        if budget.extended:
            lookups = index.part("look-ups", lambda: Lookups(graph, int(TRAITS * self.effort)))
            votes, clues = lookups.votes(graph, asked, known, budget.lookups)
            proposals.append((votes.row, votes.candidate, votes.strength))

        # The rule score adds up the evidence with no learning. It and the embeddings name half of the shortlist each.
        fit, row, candidate, strength = RoleFit(index), *map(torch.cat, zip(*proposals, strict=True))
        if logits is not None or graph.entities <= max(FEW_ENTITIES, 8 * budget.shortlist) or not budget.extended:
            pool = Pool.of_all(fit, asked.role)
        else:
            wanted = [] if include is None else [(torch.arange(len(include), device=row.device), include.clamp_min(0))]
            pool = Pool.of_some(fit, asked.role, [(row, candidate), known, *wanted], budget.shortlist)
        rule_score = pool.log_shares(row, candidate, strength, known, OUT)
        prior, embedded = _prior(rule_score, logits, known)
        length = min(budget.shortlist, graph.entities)
        column = _best(prior, rule_score, length, None if include is None else pool.columns_of(include))
        shortlist = pool.entity.gather(1, column)

        # A hub's facts were only sampled, so those that join it to the shortlist are now looked up.
        between = index.links.between(asked.anchor[:, None], shortlist[..., None])
        found = torch.cat([found, joining(index, between, int(JOINING * self.effort))])
        if self.order and timed is not None:
            timed = torch.cat([timed, self.order.between(graph, asked, between)])
        near, listed = Paths.cat(self._near(asked, found, timed)), pool.listed(column)
        (far_kept, far_place), (kept, place) = listed(far.row, far.candidate), listed(near.row, near.candidate)
        paths, place = Paths.cat([far[far_kept], near := near[kept]]), torch.cat([far_place, place])
        rates = torch.cat([take(rates, far_kept), stats.rates(asked, near, tried)])

        priors, rules = (_with_rest(scores.gather(1, column)) for scores in (prior, rule_score))
        own = (shortlist == asked.own_answer(graph)[:, None]).long()
        fits = fit.of(asked.role[:, None], shortlist, own)
        pooled = features.of_paths(paths, place, rates, *shortlist.shape)
        of_query = [embedded, *features.of_query(index, asked, known[0]), priors[:, -1]]
        columns = [
            *pooled[: features.BASIC_POOLED],
            *features.standing(priors[:, :-1]),
            *features.standing(rules[:, :-1]),
            *features.of_candidate(index.degree[shortlist] - own, fits),
            *features.of_links(index, asked, shortlist, between[1]),
            *(x[:, None] for x in of_query),
        ]
        closing = squares(index, asked, shortlist, budget.squares) if budget.squares or budget.extended else None
        columns += closing.measures if closing else []
        if votes is not None and clues is not None:
            kept, place_of_vote = listed(votes.row, votes.candidate)
            votes = votes[kept]
            columns += [
                *pooled[features.BASIC_POOLED :],
                *features.of_votes(index, asked, votes, place_of_vote, clues, fits[..., 0]),
                *features.of_order(self.order, asked, shortlist, paths, place, rates, rules[:, :-1]),
                *features.of_profiles(index, asked, shortlist),
                *features.against(paths, place, rates, *shortlist.shape),
                *features.of_neighbours(index, asked, shortlist),
                *(x[:, None] for x in features.of_role(index, asked, *stats.of(asked), fit, known[0])),
            ]
        stacked = torch.stack([x.float().expand(shortlist.shape) for x in columns]).permute(1, 2, 0)
        inputs = Inputs(stacked, priors, rules)
        return Shortlist(inputs, shortlist, pool, column, prior, paths, _strength(paths, rates), votes, closing)


def _best(prior: Tensor, rule_score: Tensor, length: int, wanted: Tensor | None) -> Tensor:
    """[B, K] Columns of the pool. One that is `wanted` and missing takes the last place."""
    first = prior.topk(length // 2).indices
    best = torch.cat([first, rule_score.scatter(1, first, -torch.inf).topk(length - length // 2).indices], dim=1)
    if wanted is not None:
        best[:, -1] = wanted.where((wanted != NONE) & (best != wanted[:, None]).all(1), best[:, -1])
    return best


def _with_rest(log_p: Tensor) -> Tensor:
    return torch.cat([log_p, (1 - log_p.exp().sum(1, keepdim=True)).clamp_min(1e-6).log()], dim=1)


def _prior(rule_score: Tensor, logits: Logits | None, known: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    """[B, P] The embeddings' log-probabilities, or the rule score where they have none; and [B] 1 if a row has any."""
    if logits is None:
        return rule_score, rule_score.new_zeros(len(rule_score))
    prior = logits.logits.index_put_(known, logits.logits.new_tensor(OUT)).log_softmax(1)
    if logits.blind is None:
        return prior, prior.new_ones(len(prior))
    return rule_score.where(logits.blind, prior).log_softmax(1), 1 - logits.blind.all(1).float()


def _strength(paths: Paths, rates: Tensor) -> Tensor:
    return (rates[:, 0] * rates[:, 2] * paths.weight).sqrt()
