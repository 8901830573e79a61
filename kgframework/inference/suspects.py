"""Which known facts are wrong. Each slot is judged with its fact left out, and set against its best rival.

A rare value is unlikely too, so being unlikely is not enough. A small network weighs the signs. It was fitted to
planted errors by `experiments/errors.py`.
"""

import re
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from kgframework.index import Index
from kgframework.inference.probabilities import TINY, Judge, further_answers, of_listed
from kgframework.names import Names
from kgframework.tensors import NONE, locate, spans

WEIGHTS = Path(__file__).with_name("suspects.pt")
SIGNS = (
    *("log-odds", "score", "log of the rival's probability", "and of its complement", "rival is spelled alike"),
    *("times in role", "share of role", "in no other fact", "word among numbers", "role's rate of second answers"),
    *("rival is a known answer", "look-up against", "look-up for"),
)
RARE, COMPARED, LIKELIER = 3, 8, 100  # a value of so few facts is compared with so many rivals; one alike is likelier


class Signs(NamedTuple):
    """For each of S slots."""

    signs: Tensor  # [S, 2 len(SIGNS) + 1] its own, the mean of those of its fact's other slots, and 2 / arity
    rival: Tensor  # the likeliest other entity, or NONE
    share: Tensor  # its probability, if the slot is wrong
    grounds: Tensor  # 1, but for a value of one fact alone: how far the rival stands out from its usual share
    blame: Tensor  # both slots of a wrong triple look wrong, and the one with more of this is named


def network() -> nn.Module:
    """From signs to the log-odds of being wrong."""
    with torch.random.fork_rng(devices=[]):
        return nn.Sequential(nn.Linear(2 * len(SIGNS) + 1, 16), nn.SiLU(), nn.Linear(16, 1), nn.Flatten(0))


def wrongness(found: Signs) -> Tensor:
    weigh = network()
    weigh.load_state_dict(torch.load(WEIGHTS, "cpu", weights_only=True))
    return weigh(found.signs.cpu()).double().sigmoid() * found.grounds.cpu()


def signs(judge: Judge, names: Names, slots: Tensor, copies: Tensor) -> Signs:
    """Judge `slots` of the graph, which make up whole facts. `copies` [F] counts the rows that state each fact."""
    facts, index = judge.graph.facts, judge.graph.index
    score, own, share, alike = torch.zeros(4, facts.slots, device=slots.device)
    rival, times = torch.full_like(facts.entity, NONE), index.role_counts.count[index.role_counts.of_slot]
    room, row, other = judge.competing(slots)
    length = slots.new_tensor(list(map(len, names[:])))
    for chunk, chances in judge.rivals(facts, torch.cat([slots, other]).unique(), "Checking"):
        value, listed = facts.entity[chunk, None], chances.entity
        score[chunk], own[chunk] = of_listed(chances, value[:, 0])
        uses, seen = index.role_counts.times(facts.role[chunk, None], listed), times[chunk, None]
        p = chances.probability * ((listed != value) & ((uses > 0) | (not judge.graph.table)))
        possible = (seen <= RARE) & (uses > seen) & ((length[listed] - length[value]).abs() < 2)
        near = _spelled_alike(names, value[:, 0], listed, p * possible)
        best = (p * LIKELIER**near).argmax(1, keepdim=True)
        share[chunk], alike[chunk], rival[chunk] = (column.gather(1, best)[:, 0] for column in (p, near, listed))

    # Known answers for which a query has no room compete, and the best of the others is a rival too.
    odds = own.logit(TINY).exp() * copies[facts.fact]
    own, total = odds / (1 + odds), torch.zeros_like(room).index_add_(0, row, odds[other])
    theirs = (1 - room[row]) * odds[other] / total[row] * own[other] * (other != slots[row])
    own = own[slots] * (room + (1 - room) * (odds[slots] / total).clamp_max(1))
    share, rival, alike = (share[slots] * room).scatter_reduce_(0, row, theirs, "amax"), rival[slots], alike[slots]
    won = (theirs == share[row]) & (theirs > 0)
    rival[row[won]], alike[row[won]] = facts.entity[other[won]], 0
    is_known = torch.zeros_like(own).index_fill_(0, row[won], 1)

    fact, role, entity, times = facts.fact[slots], facts.role[slots], facts.entity[slots], times[slots]
    is_word, uses, arity = torch.zeros_like(own), index.by_role.count[role], facts.arity[fact, None]
    if (values := judge.graph.values) is not None:
        valued = facts.role.bincount(values[facts.entity].isfinite().float())[role] / uses
        is_word = values[entity].isnan() & (valued > 0.8) & (times <= RARE)
    columns = [own.logit(TINY), score[slots].clamp_min(-20), (share + 1e-3).log(), (1.001 - share).log(), alike]
    columns += [times.log(), (times / uses).log(), index.degree[entity] == 1, is_word, further_answers(index)[role, 0]]
    columns += [is_known, *_look_ups(index, slots)]
    mine = torch.stack([column.float() for column in columns], dim=1)
    rest = (mine.new_zeros(len(facts), len(SIGNS)).index_add_(0, fact, mine)[fact] - mine) / (arity - 1)
    share = (share.logit(TINY) + alike * torch.tensor(LIKELIER).log()).sigmoid() * (share > 0)
    usual = index.role_counts.times(role, rival) / uses
    grounds = (
        ((share - usual) / (1.001 - usual))
        .clamp(0.01, 1)
        .where((index.degree[entity] == 1) & (alike + is_word == 0), 1)
    )
    blame = alike + share / judge.answer_counts(index.known.key_of_slot[slots]) ** 0.5
    return Signs(torch.cat([mine, rest, 2 / arity], dim=1), rival.where(share > 0, NONE), share, grounds, blame)


def _look_ups(index: Index, slots: Tensor) -> list[Tensor]:
    """The log of how much likelier the value is, given one other cell of its fact: by the worst cell, and by the best.

    Counts weigh more where facts that agree in such a cell mostly agree in the value, as with a city and its country.
    """
    facts, links = index.facts, index.links
    pairs, pair, agreeing = (links.key * index.entities + links.target).unique(return_inverse=True, return_counts=True)
    others = (1 / links.share).round() - 1
    agreed, shared = links.type.bincount((agreeing[pair] - 1) / others.clamp_min(1)), links.type.bincount(others > 0)
    row, cell = spans(facts.start[facts.fact[slots]], facts.arity[facts.fact[slots]])
    row, cell = row[cell != slots[row]], cell[cell != slots[row]]
    slot, kind = slots[row], links.type_of(facts.role[cell], facts.role[slots[row]])
    first, total = links.of_type(facts.entity[cell], kind)
    count = agreeing[locate(pairs, links.key[first] * index.entities + facts.entity[slot])] - 1
    usual = index.role_counts.count[index.role_counts.of_slot[slot]] / index.by_role.count[facts.role[slot]]
    smoothing = ((shared - agreed + 1) / (agreed + 1))[kind]
    lift = ((count / usual + smoothing) / (total - 1 + smoothing)).log().float()
    return [lift.new_zeros(len(slots)).scatter_reduce_(0, row, lift, how) for how in ("amin", "amax")]


def _spelled_alike(names: Names, value: Tensor, listed: Tensor, p: Tensor) -> Tensor:
    """[B, K] Marks, among the likeliest of `listed` by `p`, those for which `value` [B] may be a slip of the keys."""
    likeliest, column = p.topk(min(COMPARED, p.shape[1]))
    row, place = (likeliest > 1e-3).nonzero().unbind(1)
    words, meant = (map(names.__getitem__, ids.tolist()) for ids in (value[row], listed[row, column[row, place]]))
    return torch.zeros_like(p).index_put_((row, column[row, place]), p.new_tensor(list(map(is_slip, words, meant))))


def is_slip(word: str, meant: str) -> bool:
    """Whether few characters differ. Numbers and ids that differ only in their digits are simply others.

    >>> is_slip("Pxris", "Paris"), is_slip("Rome", "Bonn"), is_slip("Q123", "Q124")
    (True, False, False)
    """
    if re.sub(r"\d", "", word) == re.sub(r"\d", "", meant) or min(len(word), len(meant)) < 2:
        return False
    word, meant = word[:200].lower(), meant[:200].lower()
    same = sum(block.size for block in SequenceMatcher(None, word, meant, autojunk=False).get_matching_blocks())
    return (longer := max(len(word), len(meant))) - same <= max(1, longer // 4)
