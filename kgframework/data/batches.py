"""Training batches on a fixed graph, cut with tensor operations from facts that already lie on the device."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from kgframework.errors import NO_TRAIN_FACTS, UserError
from kgframework.facts import Batch, Graph
from kgframework.tensors import spans


def stream_seed(*path: int) -> int:
    """An independent seed for each path, such as (seed, epoch, rank)."""
    return int(np.random.SeedSequence([len(path), *path]).generate_state(1)[0])


def default_batch_size(examples: int) -> int:
    """The power of two that gives an epoch about a hundred steps, kept between 64 and 1,024."""
    return min(max(2 ** round(math.log2(examples / 100)), 64), 1024)


class Batches:
    """Shuffles a graph's examples anew each epoch and deals them into steps, which the processes share.

    An example is a distinct query with all its answers (`queries`), one slot of one fact (`slots`), or one fact with
    a random slot hidden (`facts`). A step mixes arities and slots, unless `grouped`: then it holds one arity and one
    hidden slot, and the groups come in a fixed order, as in several authors' programs.
    """

    def __init__(self, graph: Graph, examples: str, batch_size: int | None, grouped: bool, seed: int) -> None:
        self.graph, self.seed, self.by_fact = graph, seed, examples == "facts"
        facts = graph.facts
        if not len(facts):
            raise UserError(NO_TRAIN_FACTS)
        # Example i hides the slot `self.slots[first]`; its answers fill `self.slots[first : first + count]`.
        if examples == "queries":
            known = graph.index.known
            self.slots, self.count = known.slot, known.key.unique_consecutive(return_counts=True)[1]
            self.first = self.count.cumsum(0) - self.count
        else:
            self.slots = torch.arange(facts.slots, device=facts.entity.device)
            self.first = facts.start if self.by_fact else self.slots
            self.count = torch.ones_like(self.first)
        hidden = self.slots[self.first]
        self.arity = facts.arity[facts.fact[hidden]]
        self.group = self.arity**2 + facts.position[hidden] if grouped else None

        size = batch_size or default_batch_size(len(hidden))
        groups = [len(hidden)] if self.group is None else self.group.unique(return_counts=True)[1].tolist()
        # Steps are of even size, so that no small remainder gets a whole update to itself.
        self.sizes = [len(step) for total in groups for step in np.array_split(np.empty((total, 0)), -(-total // size))]

    def __len__(self) -> int:
        return len(self.sizes)

    def epoch(self, epoch: int, rank: int = 0, world: int = 1) -> Iterator[Batch]:
        facts, device = self.graph.facts, self.first.device
        random = torch.Generator().manual_seed(stream_seed(self.seed, epoch))
        order = torch.randperm(len(self.first), generator=random).to(device)
        order = self._mixed(order, random) if self.group is None else order[self.group[order].argsort(stable=True)]
        order, step = self._share(order, rank, world)
        span = int(self.arity.max()) + 1
        block, by_arity = (step * span + self.arity[order]).sort(stable=True)
        order = order[by_arity]

        first, count = self.first[order], self.count[order]
        if self.by_fact:
            first = first + torch.randint(2**62, first.shape, generator=random).to(device) % self.arity[order]
        row, answer_slots = spans(first, count)
        slots, answers = self.slots[first], facts.entity[self.slots[answer_slots]]

        # All sizes come to the host here, once, so that no step waits for the device.
        block_sizes = torch.bincount(block, minlength=len(self) * span).view(-1, span).tolist()
        answer_counts = torch.bincount(step[row], minlength=len(self)).tolist()
        start = 0
        for sizes, rows, answer in zip(
            block_sizes, row.split(answer_counts), answers.split(answer_counts), strict=True
        ):
            hidden = slots[start : start + sum(sizes)]
            queries = [facts.query(part, arity) for arity, part in enumerate(hidden.split(sizes)) if len(part)]
            yield Batch(self.graph, queries, rows - start, answer, hidden)
            start += len(hidden)

    def _mixed(self, order: Tensor, random: torch.Generator) -> Tensor:
        """Space each arity's examples evenly. Steps then repeat a few shapes, for which kernels are compiled once."""
        arity, by_arity = self.arity[order].sort(stable=True)
        counts = torch.bincount(arity)
        _, place = spans(torch.zeros_like(counts), counts)
        phase = torch.rand(len(counts), generator=random, dtype=torch.float64).to(order.device)
        return order[by_arity[((place + phase[arity]) / counts[arity]).argsort(stable=True)]]

    def _share(self, order: Tensor, rank: int, world: int) -> tuple[Tensor, Tensor]:
        """This process's part of every step, with the step of each example. No part is empty."""
        sizes = torch.tensor(self.sizes, device=order.device)
        begin, end = sizes * rank // world, sizes * (rank + 1) // world
        step, place = spans(sizes.cumsum(0) - sizes + begin, (end - begin).clamp_min(1))
        return order[place], step
