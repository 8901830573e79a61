"""The numbers that the reranker reads on each candidate. None of them is an id."""

import torch
from torch import Tensor

from kgframework.index import Index
from kgframework.models.witness.anchors import Anchors
from kgframework.models.witness.lookups import Votes
from kgframework.models.witness.order import SCALES, Order
from kgframework.models.witness.paths import CHAIN, KINDS, LONG, TIMED, Paths
from kgframework.models.witness.profiles import Profiles
from kgframework.models.witness.role_fit import RoleFit
from kgframework.models.witness.rule_stats import Counted, answer_bin
from kgframework.tensors import NONE, locate, sample, spans

NEIGHBOURS = 8  # of a candidate that are looked for among the anchor's

PATHS = (
    *("repeat", "parallel", "parallels", "cross", "crosses", "chain", "like asker", "like answer"),
    *("three facts", "four facts", "more facts", "timed parallel", "timed cross", "offset"),
)
POOLED = "count", "weight", "precision sum", "expected hits", "best precision", "best weighted precision"
STANDING = "log-probability", "gap to best", "rank"
VOTES = (
    *("clues for", "share of clues for", "best probability", "probability sum", "sum of squares", "best share"),
    *("best cautious share", "best count", "best lift", "mean lift", "cohesive lift", "gap to best probability"),
)
BASIC_POOLED = LONG * len(POOLED)
BASIC = (
    *(f"{kind} {pooled}" for kind in PATHS[:LONG] for pooled in POOLED),
    *(f"{score} {name}" for score in ("prior", "rule") for name in STANDING),
    *("degree", "1/degree", "times in role", "1/times in role", "mean role fit", "best role fit", "worst role fit"),
    *("anchors linked", "links to anchors", "share of anchors' links", "share of rarest anchor's links"),
    *("has embedding", "1/visible", "rarest anchor's degree", "largest anchor's degree", "known answers", "prior rest"),
)
SQUARES = (
    *("slots with siblings", "mean siblings", "most siblings", "fewest siblings", "closed squares", "open squares"),
    *("siblings that close", "mean share of our answers", "best share of our answers", "mean share of their answers"),
    *("best likeness", "likeness sum", "siblings' mean answers", "siblings' fewest answers"),
)
ORDER = (
    *(f"{kind} within {scale:.3f}" for scale in SCALES for kind in ("parallels", "precision", "facts")),
    *(f"activity within {scale:.3f}" for scale in SCALES[1:4]),
    *("has time", "asks for a value", "is a value", "lies after the time", "score of near values", "of wider values"),
)
PROFILES = "candidate in role", "candidate with anchor", "anchor with candidate", "anchor in role"
EXTENDED = (
    *(f"{kind} {pooled}" for kind in PATHS[LONG:] for pooled in POOLED),
    *(f"{kind} {name}" for name in VOTES for kind in ("cell", "trait")),
    *ORDER,
    *(f"profile: {what} {name}" for what in PROFILES for name in ("is common", "estimate", "log estimate", "gap")),
    *(f"against: {kinds} {name}" for kinds in ("direct", "chain", "alike") for name in ("worst", "mean precision")),
    *("shared neighbours", "share of shared neighbours", "rare shared neighbours"),
    *(f"recall of {kind}" for kind in (*PATHS, "any path")),
    *("role's facts", "role's distinct share", "queries with one answer", "with as many answers", "with one more"),
    *("anchor's times in role", "anchor's mean role fit", "anchor's best role fit", "anchor's worst role fit"),
)


def _pool(cell: Tensor, shape: tuple[int, ...], values: Tensor, how: str) -> Tensor:
    return values.new_zeros(torch.Size(shape).numel()).scatter_reduce_(0, cell, values, how).view(shape)


def of_paths(paths: Paths, place: Tensor, rates: Tensor, rows: int, length: int) -> list[Tensor]:
    """Four sums and two maxima over a candidate's paths of each kind."""
    cell = (paths.kind * rows + paths.row) * length + place

    def pool(values: Tensor, how: str, floor: float) -> Tensor:
        return _log(_pool(cell, (KINDS, rows, length), values, how), floor)

    pooled = [
        pool(torch.ones_like(paths.weight), "sum", 0.5),
        pool(paths.weight, "sum", 1e-3),
        pool(rates[:, 0], "sum", 1e-3),
        pool(rates[:, 2] * paths.weight, "sum", 1e-4),
        pool(rates[:, 0], "amax", 1e-2),
        pool(rates[:, 1], "amax", 1e-3),
    ]
    return [columns[kind] for kind in range(KINDS) for columns in pooled]


def standing(log_p: Tensor) -> list[Tensor]:
    """A candidate's log-probability, how far it lies behind the best, and its rank in the shortlist."""
    log_p = log_p.clamp_min(-20)
    ahead = log_p.shape[1] - torch.searchsorted(log_p.sort().values, log_p, right=True)
    return [log_p, log_p - log_p.amax(1, keepdim=True), ahead.log1p()]


def of_candidate(degree: Tensor, fit: Tensor) -> list[Tensor]:
    """What speaks for a candidate whatever the visible entities are. `fit` is from `RoleFit`."""
    times = fit[..., 0]
    return [degree.log1p(), 1 / (1 + degree), times.log1p(), 1 / (1 + times), *_log(fit[..., 1:], 1e-7).unbind(2)]


def of_links(index: Index, asked: Anchors, shortlist: Tensor, shared: Tensor) -> list[Tensor]:
    """From the numbers of links [B, K, A] between the candidates and the anchors."""
    facts = index.facts
    row, slot = spans(facts.start[asked.without], facts.arity[asked.without] * (asked.without != NONE))
    ours, theirs = (
        torch.zeros_like(ids).index_add_(0, row, (ids[row] == facts.entity[slot, None]).long())
        for ids in (shortlist, asked.anchor)
    )
    shared = (shared - ours[..., None] * theirs[:, None]).clamp_min(0)
    anchors = (asked.anchor != NONE).sum(1, keepdim=True)
    share = _log(shared / _degrees(index, asked).clamp_min(1)[:, None], 1e-4)
    return [shared.sign().sum(2) / anchors, shared.log1p().sum(2) / anchors, share.sum(2) / anchors, share[..., 0]]


def of_query(index: Index, asked: Anchors, answered: Tensor) -> list[Tensor]:
    """[B] each: how much the graph has to say about a query. `answered` lists its row for each known answer."""
    degree = _degrees(index, asked).log1p()
    return [1 / asked.visible, degree[:, 0], degree.amax(1), answered.bincount(minlength=len(degree)).log1p()]


def of_votes(index: Index, asked: Anchors, votes: Votes, place: Tensor, clues: Tensor, times: Tensor) -> list[Tensor]:
    """Over a candidate's look-ups of each kind. `clues` [B, 2] counts the queries' clues, and `times` is [B, K]."""
    shape = 2, *times.shape
    cell, p, clues = (votes.kind * shape[1] + votes.row) * shape[2] + place, votes.probability, clues.T[..., None]
    usual = (times[votes.row, place] + 0.5) / (index.by_role.count[asked.role[votes.row]] + 1)
    lift = (votes.count / (votes.concentration * usual)).log1p()

    def pool(values: Tensor, how: str) -> Tensor:
        return _pool(cell, shape, values, how)

    count, best = pool(torch.ones_like(p), "sum"), pool(p, "amax")
    pooled = [
        count.log1p(),
        count / clues.clamp_min(1),
        _log(best, 0.02),
        _log(pool(p, "sum"), 0.01),
        _log(pool(p * p, "sum"), 0.01),
        3 * pool(votes.count / (votes.total + 0.5), "amax"),
        3 * pool(votes.count / (votes.total + 5), "amax"),
        pool(votes.count, "amax").log1p(),
        pool(lift, "amax"),
        pool(lift, "sum") / clues.clamp_min(1),
        pool(lift * votes.cohesion, "sum").log1p(),
        3 * (best.amax(2, keepdim=True) - best),
    ]
    return [column for both in pooled for column in both]


def of_order(
    order: Order | None, asked: Anchors, shortlist: Tensor, paths: Paths, place: Tensor, rates: Tensor, log_p: Tensor
) -> list[Tensor]:
    """How near in time a candidate's facts lie, and how near in value it lies to other likely answers."""
    if order is None:
        return [log_p.new_zeros(())] * len(ORDER)
    tick, time, _ = order.clock(asked)
    timed = ((paths.kind == TIMED) | (paths.kind == TIMED + 1)).nonzero().squeeze(1)
    paths, precision, has_time = paths[timed], rates[timed, 0], (tick != NONE)[:, None]
    cell, distance = paths.row * log_p.shape[1] + place[timed], order.distance(tick, paths)
    columns = [
        _log(_pool(cell, log_p.shape, (-distance / scale).exp() * weight, "sum"), floor)
        for scale in SCALES
        for weight, floor in ((paths.kind == TIMED, 0.1), (precision, 0.01), (1, 0.1))
    ]
    columns += [order.activity(tick, shortlist, scale).log1p() * has_time for scale in SCALES[1:4]]
    value, ordered = order.values[shortlist], order.ordered[asked.role][:, None]
    valued, quantile = value.isfinite() & ordered, order.quantile(asked.role[:, None], shortlist)
    columns += [has_time, ordered, valued, (value - time[:, None]).sign().nan_to_num() * (valued & has_time)]
    apart, p = (quantile[:, None] - quantile[..., None]).abs(), (log_p.exp() * valued)[..., None]
    return columns + [_log(((-apart / scale).exp() @ p).squeeze(2) * valued, 0.01) for scale in (0.02, 0.1)]


def of_profiles(index: Index, asked: Anchors, shortlist: Tensor) -> list[Tensor]:
    """Whether candidate and anchor look like entities that have such a fact. The anchor is the rarest entity."""
    profiles, role = index.part("profiles", lambda: Profiles(index)), asked.role[:, None]
    anchor, anchor_role, type_of = asked.anchor[:, :1], asked.anchor_role[:, :1], index.links.type_of
    with_anchors = profiles.trait(index, type_of(role, asked.anchor_role), asked.anchor)
    rarest_common = with_anchors.gather(1, (with_anchors != NONE).long().argmax(1, keepdim=True))
    columns = []
    for entity, item in [
        (shortlist, profiles.role(role)),
        (shortlist, rarest_common),
        (anchor, profiles.trait(index, type_of(anchor_role, role), shortlist)),
        (anchor, profiles.role(anchor_role)),
    ]:
        estimate = profiles.predict(entity, item)
        log = (estimate / 0.01).asinh()
        columns += [item != NONE, 4 * estimate.clamp(-1, 2), log, (log.amax(1, keepdim=True) - log) * (item != NONE)]
    return columns


def against(paths: Paths, place: Tensor, rates: Tensor, rows: int, length: int) -> list[Tensor]:
    """A path whose pattern has often failed speaks against its candidate. 0 is the level of an untried pattern."""
    group = (paths.kind >= CHAIN).long() + (paths.kind > CHAIN).long() + (paths.kind >= LONG).long()
    cell, log = (group * rows + paths.row) * length + place, (rates[:, 0] * 60).log()
    pooled = [
        log.new_zeros(4 * rows * length).scatter_reduce_(0, cell, log, how, include_self=False)
        for how in ("amin", "mean")
    ]
    return [columns.view(4, rows, length)[group] for group in range(3) for columns in pooled]


def of_neighbours(index: Index, asked: Anchors, shortlist: Tensor) -> list[Tensor]:
    """The neighbours that a candidate shares with the rarest anchor. Walks from a hub miss most of them."""
    links, anchor = index.links, asked.anchor[:, 0]
    cell, link = sample(*links.around(shortlist.flatten()), NEIGHBOURS)
    row, middle = cell // shortlist.shape[1], links.target[link]
    shared = (locate(links.pair, anchor[row] * index.entities + middle) != NONE) & (
        links.fact[link] != asked.without[row]
    )
    count, rare = (
        _pool(cell, shortlist.shape, shared * weight, "sum") for weight in (1.0, links.count[middle] ** -0.5)
    )
    tried = links.count[shortlist].clamp(1, NEIGHBOURS)
    scale = links.count[shortlist] / tried
    return [(count * scale).log1p(), 3 * count / tried, _log(rare * scale, 0.1)]


def of_role(
    index: Index, asked: Anchors, counted: list[Counted], of_row: Tensor, fit: RoleFit, answered: Tensor
) -> list[Tensor]:
    """[B] each: which evidence answers the asked role, how many answers it takes, and how well the anchor suits it."""
    recall, answers = (torch.stack([getattr(part, name) for part in counted])[of_row] for name in ("recall", "answers"))
    known, own = answered.bincount(minlength=len(of_row)), (asked.own != NONE).float()
    answers = answers.scatter_add(1, answer_bin(known + 1)[:, None], -own[:, None]).clamp_min(0)
    shares = answers / (answers.sum(1, keepdim=True) + 1)
    same, more = (shares.gather(1, answer_bin(count)[:, None]).squeeze(1) for count in (known, known + 1))
    uses = index.by_role.count[asked.role]
    distinct = index.role_counts.players(asked.role)[1] / (uses + 1)
    anchor = fit.of(asked.anchor_role[:, 0], asked.anchor[:, 0], own)
    suits = _log(anchor[:, 1:] * (index.by_role.count[asked.anchor_role[:, :1]] + 1), 1e-3)
    of_role = [uses.log1p(), _log(distinct, 0.02), *(_log(share, 0.005) for share in (shares[:, 0], same, more))]
    return [*(3 * recall).unbind(1), *of_role, anchor[:, 0].log1p(), *suits.unbind(1)]


def _degrees(index: Index, asked: Anchors) -> Tensor:
    """[B, A] Of the anchors, without the fact that the query was cut from."""
    return (index.degree[asked.anchor] - (asked.own != NONE).long()[:, None]) * (asked.anchor != NONE)


def _log(x: Tensor, floor: float) -> Tensor:
    return (x / floor).log1p()
