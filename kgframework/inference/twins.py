"""The rows of a table that agree with a question in the cells which settle its column, such as a prize and a year."""

from typing import NamedTuple

import torch
from torch import Tensor

from kgframework.facts import Facts
from kgframework.tensors import NONE, first_places, join, scramble

PAIRED, SURE = 4, 0.1  # columns that are tried beside each other one; the most smoothing of a key that is taken
WIDEST = 100  # columns, beyond which only whole rows are compared


class Twins(NamedTuple):
    """Each value that a question's twins hold. Its chance is (votes + smoothing · prior) / (total + smoothing)."""

    question: Tensor
    value: Tensor
    votes: Tensor
    total: Tensor
    smoothing: Tensor


def cells_of(facts: Facts, roles: Tensor) -> Tensor:
    """[F, roles] Each fact's entity in each of these ascending roles, or NONE."""
    kept = torch.isin(facts.role, roles)
    place = facts.fact[kept] * len(roles) + torch.searchsorted(roles, facts.role[kept])
    cells = torch.full((len(facts) * len(roles),), NONE).scatter_reduce_(0, place, facts.entity[kept], "amax")
    return cells.view(len(facts), -1)


def twins(known: Facts, copies: Tensor, asked: Facts, role: int) -> Twins:
    """A key is one column, two, or all. Each question takes the surest key under which it has twins."""
    roles = asked.role[asked.role != role].unique()
    value = cells_of(known, torch.tensor([role]))[:, 0]
    known, copies, value = known[value != NONE], copies[value != NONE].double(), value[value != NONE]
    cells = torch.cat([cells_of(known, roles), cells_of(asked, roles)])
    codes, size = scramble(cells * len(roles) + torch.arange(len(roles))), len(known)

    def tally(columns: list[int]) -> tuple[Tensor, float, float]:
        """Each row's key, how many known rows their twins predict rightly, and the odds of a wrong prediction."""
        key, is_whole = codes[:, columns].sum(1), len(columns) == len(roles)
        key = key.where((cells[:, columns] != NONE).all(1) | is_whole, torch.arange(len(key)))
        group, alike = (k.unique(return_inverse=True)[1] for k in (key[:size], scramble(key[:size]) + value))
        total, count = group.bincount(copies)[group], alike.bincount(copies)[alike]
        agreed, shared = float(copies @ ((count - 1) / (total - 1).clamp_min(1))), float(copies[total > 1].sum())
        return key, agreed, (shared - agreed + 1) / (agreed + 1)

    columns = list(range(len(roles)))
    best = sorted(columns if len(columns) <= WIDEST else [], key=lambda column: -tally([column])[1])[:PAIRED]
    keys = sorted({tuple(sorted({one, other})) for one in best for other in columns} | {tuple(columns)})
    smoothing, chosen = torch.full((len(asked),), torch.inf), torch.zeros(len(asked), dtype=torch.long)
    taken, examples = {}, [(value[:0], value[:0], copies[:0])]
    for number, key_columns in enumerate(keys):
        key, _, odds = tally(list(key_columns))
        better = torch.isin(key[size:], key[:size]) & (odds < smoothing)
        if better.any() and (odds <= SURE or len(key_columns) == len(roles)):
            smoothing[better], chosen[better], taken[number] = odds, number, key
    for number, key in taken.items():
        question = ((chosen == number) & smoothing.isfinite()).nonzero().squeeze(1)
        alike = (scramble(key[:size]) + value).unique(return_inverse=True)[1]
        example = first_places(alike)
        row, place = join(key[size:][question], key[example])
        examples.append((question[row], value[example[place]], alike.bincount(copies)[alike[example[place]]]))
    question, value, count = map(torch.cat, zip(*examples, strict=True))
    return Twins(question, value, count, question.bincount(count)[question], smoothing[question])
