"""The Lightning DataModule: a dataset on the device, and the stream of batches or tasks that is trained on."""

from collections import UserList
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
from lightning import LightningDataModule, Trainer
from torch import Tensor

from kgframework.data.batches import Batches
from kgframework.data.tasks import Tasks
from kgframework.facts import Batch, Dataset, Split
from kgframework.index import KnownAnswers

PREDICTED_AT_ONCE = 256
READ_WHOLE = 100_000  # slots, up to which a model that can learn from tasks reads a fixed graph whole in every step


class Epochs:
    """A sampler as Lightning iterates it. Every process gets the same number of steps."""

    def __init__(self, sampler: Batches | Tasks, trainer: Trainer) -> None:
        self.sampler, self.trainer = sampler, trainer

    def __len__(self) -> int:
        return len(self.sampler)

    def __iter__(self) -> Iterator[Batch]:
        # A generator reads the epoch at its first step. On a resume, Lightning calls `iter` before it has advanced it.
        yield from self.sampler.epoch(self.trainer.current_epoch, self.trainer.global_rank, self.trainer.world_size)


class GraphDataModule(LightningDataModule):
    """Batches follow the recipe and the seed of the `LinkPredictor`. On inductive data, `tasks` draws them."""

    trainer: Any

    def __init__(self, dataset: Dataset, tasks: Callable[..., Tasks] = Tasks) -> None:
        super().__init__()
        self.dataset, self.tasks = dataset, tasks
        self.device: torch.device | None = None

    def setup(self, stage: str) -> None:
        self.place(self.trainer.strategy.root_device)

    def place(self, device: torch.device) -> None:
        if device == self.device:  # what `fit` has indexed also serves `test`
            return
        dataset, self.device = self.dataset, device
        self.train, self.valid, self.test = dataset.train.to(device), dataset.valid.to(device), dataset.test.to(device)
        if dataset.valid.graph is dataset.test.graph is dataset.train:  # it stays one graph, which is indexed once
            self.valid, self.test = (replace(split, graph=self.train) for split in (self.valid, self.test))
        self.known = KnownAnswers.of(dataset.known.to(device))

    def train_dataloader(self) -> Epochs:
        module = self.trainer.lightning_module
        recipe, seed = module.recipe, module.seed
        if self.dataset.inductive or (module.model.learns_from_tasks and self.train.facts.slots > READ_WHOLE):
            return Epochs(self.tasks(self.train, batch_size=recipe.batch_size, seed=seed), self.trainer)
        return Epochs(Batches(self.train, recipe.examples, recipe.batch_size, recipe.grouped, seed), self.trainer)

    def val_dataloader(self) -> UserList[Split]:
        """A held-out split is one batch: the evaluator cuts it into chunks, and shares them among the processes."""
        return UserList([self.valid])  # Lightning would take a list for one of loaders

    def test_dataloader(self) -> UserList[Split]:
        return UserList([self.test])

    def predict_dataloader(self) -> UserList[Tensor]:
        """The slots of the test facts, a share for each process."""
        slots = torch.arange(self.test.facts.slots, device=self.device)
        return UserList(slots[self.trainer.global_rank :: self.trainer.world_size].split(PREDICTED_AT_ONCE))

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch  # it was cut there
