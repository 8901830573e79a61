"""Rules with one premise, r'(e_1, ..., e_n) ⇒ r(e_1, ..., e_n) or r(e_n, ..., e_1), mined from a graph."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from kgframework.facts import Facts
from kgframework.keys import fact_keys
from kgframework.tensors import join


def _ground(facts: Facts, arity: int, precision: float) -> tuple[Facts, Tensor]:
    """What the rules among `facts`, all of this `arity`, conclude from them, and the rule behind each conclusion."""
    entity, role, kind = (column.view(-1, arity) for column in (facts.entity, facts.role, facts.kind))
    # A form is a relation with its roles. Premise p < F is fact p as it stands, and F + p is that fact reversed.
    forms, form = torch.cat([facts.relation[:, None], role, kind], dim=1).unique(dim=0, return_inverse=True)
    members, body = torch.cat([entity, entity.flip(1)]), torch.cat([form, form + len(forms)])
    member = members.unique(dim=0, return_inverse=True)[1]
    premise, holding = join(member, member[: len(facts)])
    rules, support = (body[premise] * len(forms) + form[holding]).unique(return_counts=True)
    rule_body, rule_head = rules // len(forms), rules % len(forms)
    kept = (rule_body != rule_head) & (support >= precision * torch.bincount(body)[rule_body])

    rule, premise = join(rule_body[kept], body)
    relation, role, kind = forms[rule_head[kept][rule]].split([1, arity, arity], dim=1)
    relation = relation.flatten()
    return Facts(
        relation, torch.full_like(relation, arity), *(x.flatten() for x in (role, kind, members[premise]))
    ), rule


@dataclass(frozen=True, eq=False)
class Network:
    """A Markov logic network: the T distinct facts that the rules conclude, and the G ways in which they do."""

    facts: Facts
    observed: Tensor  # [T] whether a fact is in the graph; the others are hidden
    rule: Tensor  # [G]
    conclusion: Tensor  # [G] in 0 .. T

    @classmethod
    def of(cls, facts: Facts, precision: float) -> Self:
        """Keeps the rules that hold at least once, and for at least the share `precision` of their premises."""
        parts, rules, count = [], [], 0
        for arity in facts.arity.unique().tolist():
            concluded, rule = _ground(facts[facts.arity == arity], arity, precision)
            parts.append(concluded)
            rules.append(rule + count)
            count += len(rule.unique())
        concluded = Facts.cat(parts)
        keys, conclusion = fact_keys(concluded).unique(return_inverse=True)
        place = torch.arange(len(concluded), device=keys.device)
        first = torch.empty_like(keys).scatter_reduce_(0, conclusion, place, "amin", include_self=False)
        return cls(concluded[first], torch.isin(keys, fact_keys(facts)), torch.cat(rules), conclusion)

    def probabilities(self, weights: Tensor) -> Tensor:
        """[T] The sigmoid of the mean weight of the rules that conclude each fact."""
        total = weights.new_zeros(len(self.facts)).index_add_(0, self.conclusion, weights[self.rule])
        return (total / torch.bincount(self.conclusion)).sigmoid()

    def fit(self, belief: Tensor, steps: int = 100) -> Tensor:
        """The rules' weights that best explain `belief` [T], the probability of each fact, by gradient ascent."""
        share = 1 / torch.bincount(self.conclusion)[self.conclusion].double()
        reach = torch.bincount(self.rule, share)  # the curvature is at most a quarter of this, which sets a safe step
        weights = torch.zeros_like(reach)
        for _ in range(steps):
            error = (belief - self.probabilities(weights))[self.conclusion]
            weights += 4 * torch.bincount(self.rule, share * error) / reach
        return weights
