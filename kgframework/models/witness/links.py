"""An index of a graph's links. A link leads from one slot of a fact to another, and its type is their two roles."""

import torch
from torch import Tensor

from kgframework.facts import Graph, spans
from kgframework.known import fact_keys

Range = tuple[Tensor, Tensor]  # first links, and numbers of links


def find(ordered: Tensor, low: Tensor, width: int = 1) -> Range:
    """Where the values `low .. low + width` lie in an ascending tensor."""
    first = torch.searchsorted(ordered, low)
    return first, torch.searchsorted(ordered, low + width) - first


def sample(first: Tensor, size: Tensor, cap: int) -> tuple[Tensor, Tensor]:
    """Like `spans`, but a range of more than `cap` elements gives only that many, evenly spaced.

    >>> sample(torch.tensor([0, 10]), torch.tensor([1, 6]), cap=2)
    (tensor([0, 1, 1]), tensor([ 0, 10, 13]))
    """
    taken = size.clamp_max(cap)
    owner, place = spans(torch.zeros_like(first), taken)
    return owner, first[owner] + (place * (size.double() / taken)[owner]).long()


class Links:
    """Sorted by source entity, then type, then a hash of the fact, so a hub's sample is fair and always the same."""

    def __init__(self, graph: Graph) -> None:
        self.graph, facts = graph, graph.facts
        keys = fact_keys(facts)
        self.fact_keys, self.keyed_fact = keys.sort()
        self.slots = keys[facts.fact].argsort(stable=True)  # in an order that is as good as random
        owner, target = spans(facts.start[facts.fact[self.slots]], facts.arity[facts.fact[self.slots]])
        source = self.slots[owner]
        source, target = source[source != target], target[source != target]

        self.types, kind = (facts.role[source] * graph.roles + facts.role[target]).unique(return_inverse=True)
        self.key, order = (facts.entity[source] * len(self.types) + kind).sort(stable=True)
        source, target = source[order], target[order]
        self.type, self.fact = kind[order], facts.fact[source]
        self.source, self.target = facts.entity[source], facts.entity[target]
        _, group, size = self.key.unique_consecutive(return_inverse=True, return_counts=True)
        self.share = 1 / size[group]  # among the source's links of this type
        self.reverse = self.type_of(self.types % graph.roles, self.types // graph.roles)

        self.count = torch.bincount(self.source, minlength=graph.entities)
        self.first = self.count.cumsum(0) - self.count
        self.pair, order = (self.source * graph.entities + self.target).sort(stable=True)
        self.pair_fact = self.fact[order]

        # An entity's profile: the roles that it plays, and how often.
        played, of_slot, times = (facts.role * graph.entities + facts.entity).unique(
            return_inverse=True, return_counts=True
        )
        self.played_role, self.player = played // graph.entities, played % graph.entities
        self.times, self.slot_share = times.float(), 1 / times[of_slot]

    def type_of(self, source_role: Tensor, target_role: Tensor) -> Tensor:
        """The type of the links between two roles, or -1 if the graph has none."""
        first, size = find(self.types, source_role * self.graph.roles + target_role)
        return first.where(size > 0, -1)

    def around(self, entity: Tensor) -> Range:
        return self.first[entity], self.count[entity]

    def of_type(self, entity: Tensor, link_type: Tensor) -> Range:
        first, size = find(self.key, entity * len(self.types) + link_type)
        return first, size * (link_type >= 0)

    def back(self, link: Tensor) -> Range:
        """The links of the reverse type, from each link's target."""
        return self.of_type(self.target[link], self.reverse[self.type[link]])

    def between(self, source: Tensor, target: Tensor) -> Range:
        """Ranges of `pair_fact`: the facts that hold both entities. A negative id is in none."""
        first, size = find(self.pair, source * self.graph.entities + target)
        return first, size * ((source >= 0) & (target >= 0))

    def fact_with(self, keys: Tensor) -> Tensor:
        """The facts with these keys, or -1 where the graph has none."""
        place = torch.searchsorted(self.fact_keys, keys).clamp_max(len(self.fact_keys) - 1)
        return self.keyed_fact[place].where(self.fact_keys[place] == keys, -1)
