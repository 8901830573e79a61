"""The Lightning DataModule: a dataset on the device, and the stream of batches or tasks that is trained on."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Protocol

import torch
from lightning import LightningDataModule, Trainer

from kgframework.facts import Batch, Dataset, Graph
from kgframework.index import KnownAnswers


class Sampler(Protocol):
    """Gives every process the same number of steps, which depend on nothing but its seed and these arguments."""

    def __len__(self) -> int: ...

    def epoch(self, epoch: int, rank: int, world: int) -> Iterator[Batch]: ...


class Epochs:
    """A sampler as Lightning iterates it."""

    def __init__(self, sampler: Sampler, trainer: Trainer) -> None:
        self.sampler, self.trainer = sampler, trainer

    def __len__(self) -> int:
        return len(self.sampler)

    def __iter__(self) -> Iterator[Batch]:
        # A generator reads the epoch at its first step. On a resume, Lightning calls `iter` before it has advanced it.
        yield from self.sampler.epoch(self.trainer.current_epoch, self.trainer.global_rank, self.trainer.world_size)


class GraphDataModule(LightningDataModule):
    def __init__(self, dataset: Dataset, make_sampler: Callable[[Graph], Sampler]) -> None:
        super().__init__()
        self.dataset, self.make_sampler = dataset, make_sampler

    def setup(self, stage: str) -> None:
        assert self.trainer is not None
        self.place(self.trainer.strategy.root_device)
        self.sampler = self.make_sampler(self.train)

    def place(self, device: torch.device) -> None:
        dataset = self.dataset
        self.train, self.valid, self.test = dataset.train.to(device), dataset.valid.to(device), dataset.test.to(device)
        if dataset.valid.graph is dataset.test.graph is dataset.train:  # it stays one graph, which is indexed once
            self.valid, self.test = (replace(split, graph=self.train) for split in (self.valid, self.test))
        self.known = KnownAnswers.of(dataset.known.to(device))

    def train_dataloader(self) -> Epochs:
        assert self.trainer is not None
        return Epochs(self.sampler, self.trainer)

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, dataloader_idx: int) -> Batch:
        return batch  # it was cut there
