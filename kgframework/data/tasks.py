"""Meta-learning tasks (Wei et al., COLING 2025, appendix C), drawn with tensor operations as training goes."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from kgframework.data.batches import Batches, stream_seed
from kgframework.errors import UserError
from kgframework.facts import QUALIFIER, UNSEEN, Batch, EmbeddingIds, Facts, Graph
from kgframework.tensors import Groups, spans


class Tasks:
    """Deals a graph's facts into tasks, so that each is a query once an epoch. `conf/config.yaml` explains the keys.

    A task is a small graph with ids of its own, so a step costs the same however large the training graph is. It
    holds some facts around the queries and never a query. Its `rows` pass some of its ids off as unseen.
    """

    def __init__(
        self,
        graph: Graph,
        batch_size: int | None,
        seed: int,
        support: int = 30,
        hidden: Sequence[float] = (0.3, 0.8),
        dropped: Sequence[float] = (0.0, 0.5),
        every_slot: bool = True,
    ) -> None:
        if not isinstance(support, int) or support < 1:
            raise UserError(f"tasks.support must be a whole number above 0, not {support}.")
        for key, shares in {"hidden": hidden, "dropped": dropped}.items():
            if not (isinstance(shares, Sequence) and len(shares) == 2 and 0 <= shares[0] <= shares[1] <= 1):
                raise UserError(f"tasks.{key} must be a range within 0 and 1, such as [0.3,0.8], not {shares}.")
        self.graph, self.seed = graph, seed
        self.support, self.hidden, self.dropped, self.every_slot = support, hidden, dropped, every_slot
        facts = graph.facts
        size = batch_size or min(max(len(facts) // 32, 16), 256)
        self.batches = Batches(graph, "facts", max(min(size, len(facts) // 2), 1), grouped=False, seed=seed)

        # A relation is new together with its own roles, so they share one draw. A qualifier's role has its own.
        own = facts.kind != QUALIFIER
        self.draw_of_role = torch.arange(graph.roles, device=own.device) + graph.relations
        self.draw_of_role.scatter_reduce_(0, facts.role[own], facts.relation[facts.fact[own]], "amin")

    def __len__(self) -> int:
        return len(self.batches)

    def epoch(self, epoch: int, rank: int = 0, world: int = 1) -> Iterator[Batch]:
        random = torch.Generator().manual_seed(stream_seed(self.seed, epoch, rank, world))
        holders = _Holders(self.graph, random)
        for batch in self.batches.epoch(epoch, rank, world):
            assert batch.slots is not None
            yield self._task(batch.slots, holders, random)

    def _task(self, slots: Tensor, holders: "_Holders", random: torch.Generator) -> Batch:
        graph, facts, device = self.graph, self.graph.facts, slots.device

        def chosen(count: int, shares: Sequence[float]) -> Tensor:
            """[count] Marks a share of things, which is itself drawn from the range `shares`."""
            draws = torch.rand(count + 1, generator=random)
            return (draws[1:] < shares[0] + (shares[1] - shares[0]) * draws[0]).to(device)

        asked = facts.fact[slots]
        found, is_first = holders.sample(asked, self.support, random)
        support, place = found.unique(return_inverse=True)
        kept = ~chosen(len(support), self.dropped)
        support = support[kept.index_fill_(0, place[is_first], True)]  # no id loses its last fact

        both = facts[torch.cat([asked, support])]
        size, end = len(asked), int(both.arity[: len(asked)].sum())
        # Without bystanders an entity that has no support would be in the task only if it is asked about.
        bystanders = torch.randint(graph.entities, (4 * end,), generator=random).to(device)
        entities, entity = torch.cat([both.entity, bystanders]).unique(return_inverse=True)
        relations, relation = both.relation.unique(return_inverse=True)
        roles, role = both.role.unique(return_inverse=True)
        is_new = chosen(graph.relations + graph.roles, self.hidden)
        rows = EmbeddingIds(
            entities.masked_fill(chosen(len(entities), self.hidden), UNSEEN),
            relations.masked_fill(is_new[relations], UNSEEN),
            roles.masked_fill(is_new[self.draw_of_role[roles]], UNSEEN),
        )

        task = Facts(relation[:size], both.arity[:size], role[:end], both.kind[:end], entity[:end])
        rest = Facts(relation[size:], both.arity[size:], role[end:], both.kind[end:], entity[end : both.slots])
        hidden = torch.arange(end, device=device) if self.every_slot else task.start + facts.position[slots]
        queries, hidden = task.queries(hidden)
        answer_row = torch.arange(len(hidden), device=device)
        return Batch(Graph(rest, len(entities), len(relations), len(roles), rows), queries, answer_row, entity[hidden])


class _Holders:
    """For each entity and each role, a ring of the facts that hold it, in random order."""

    def __init__(self, graph: Graph, random: torch.Generator) -> None:
        self.graph, facts = graph, graph.facts
        ids, fact = self._ids(facts), facts.fact.repeat(2)
        shuffled = torch.randperm(len(ids), generator=random).to(ids.device)
        self.groups = Groups.of(ids[shuffled], graph.entities + graph.roles)
        self.fact = fact[shuffled[self.groups.members]]

    def _ids(self, facts: Facts) -> Tensor:
        return torch.cat([facts.entity, facts.role + self.graph.entities])

    def sample(self, asked: Tensor, size: int, random: torch.Generator) -> tuple[Tensor, Tensor]:
        """Up to `size` other facts for each id of the facts `asked`, and a mark on the first of each id."""
        ids, uses = self._ids(self.graph.facts[asked]).unique(return_counts=True)
        start, count = self.groups.range(ids)
        length = torch.minimum(count, uses + size)  # enough even if the stretch meets every asked fact
        owner, place = spans(torch.randint(2**31, ids.shape, generator=random).to(ids.device), length)
        fact = self.fact[start[owner] + place % count[owner]]
        free = ~torch.isin(fact, asked)
        fact, owner = fact[free], owner[free]
        number = torch.arange(len(owner), device=ids.device) - torch.searchsorted(owner, owner)
        return fact[number < size], number[number < size] == 0
