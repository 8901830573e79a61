"""Cutting an inductive benchmark out of any graph, as in section 5 and appendix B of the MetaNIR paper.

Random walks pick the entities of the test graph, which takes every fact among them. A share of its entities and roles
is then deleted from what remains. The valid graph is cut likewise, and the train graph last. The paper gives no rule
for parting support from queries; ours is MaKEr's (Chen et al., IJCAI 2022): a query holds something unseen, and its
names occur in the support.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from kgframework.data.assemble import assemble, renumbered
from kgframework.data.splits import distinct, draws, holding, shuffled, spare, without
from kgframework.errors import UserError
from kgframework.facts import Dataset, Facts
from kgframework.keys import fact_keys
from kgframework.names import Vocabulary
from kgframework.tensors import Groups


@dataclass(frozen=True)
class Cut:
    """The settings of a cut, with the paper's symbols."""

    walks: int = 100  # |E1|, for each held-out graph
    length: int = 15  # l1
    train_walks: int = 100  # |E2|
    train_length: int = 15  # l2
    deleted: float = 0.1  # α
    queries: float = 0.3  # the share of a held-out graph's facts that are asked
    seed: int = 0

    def __post_init__(self) -> None:
        if min(self.walks, self.length, self.train_walks, self.train_length) < 1:
            raise UserError("The number and the length of the walks must be at least 1.")
        if not (0 <= self.deleted < 1 and 0 < self.queries < 1):
            raise UserError("The shares of deleted names and of queries must lie between 0 and 1.")


def cut(vocabulary: Vocabulary, facts: Facts, settings: Cut, notes: Sequence[str] = ()) -> Dataset:
    """The result depends on the set of facts and on the settings, not on the order of the facts."""
    vocabulary, [rest] = renumbered(vocabulary, [distinct(facts)], by_name=True)
    rest = rest[fact_keys(rest).argsort()]
    graphs = []
    for stage in range(2):
        inside = _walked(rest, settings.walks, settings.length, settings.seed, stage)
        graph, rest = rest[inside], rest[~inside]
        gone_entity = torch.isin(rest.entity, _some(graph.entity, settings.deleted, settings.seed, stage))
        gone_role = torch.isin(rest.role, _some(graph.role, settings.deleted, settings.seed, stage))
        rest = rest[~holding(rest, gone_entity | gone_role)]
        graphs.append(graph)
    train = rest[_walked(rest, settings.train_walks, settings.train_length, settings.seed, 2)]
    (test_support, test), (valid_support, valid) = (ask(g, train, settings.queries, settings.seed) for g in graphs)
    return assemble(vocabulary, train, valid, test, (valid_support, test_support), notes)


def ask(graph: Facts, train: Facts, share: float, seed: int) -> tuple[Facts, Facts]:
    """Part a held-out graph into support and queries."""
    new = holding(graph, ~torch.isin(graph.entity, train.entity) | ~torch.isin(graph.role, train.role))
    free = spare(graph, seed)
    asked = free[new[free]][: max(1, round(share * len(graph)))].sort().values
    if not len(asked):
        raise UserError("A held-out graph has no fact to ask about. Try more or longer walks, or delete more names.")
    return without(graph, asked), graph[asked]


def _some(ids: Tensor, share: float, *seeds: int) -> Tensor:
    ids = ids.unique()
    return ids[shuffled(len(ids), *seeds)[: round(share * len(ids))]]


def _walked(facts: Facts, walks: int, length: int, *seeds: int) -> Tensor:
    """[F] Marks the facts whose entities the walks all reach. A step crosses a fact to another of its slots."""
    if not len(facts):
        raise UserError("The held-out graphs used up every fact. Try fewer or shorter walks.")
    holders = Groups.of(facts.entity, 0)
    degree = holders.count
    present = degree.nonzero().squeeze(1)
    here = present[shuffled(len(present), *seeds, -1)[:walks]]
    reached = torch.zeros(len(degree), dtype=torch.bool).index_fill_(0, here, True)
    for step in range(length):
        which_fact, which_exit = draws(2 * len(here), *seeds, step).view(2, -1)
        entry = holders.members[holders.start[here] + which_fact % degree[here]]
        fact = facts.fact[entry]
        arity = facts.arity[fact]
        here = facts.entity[facts.start[fact] + (facts.position[entry] + 1 + which_exit % (arity - 1)) % arity]
        reached[here] = True
    return ~holding(facts, ~reached[facts.entity])
