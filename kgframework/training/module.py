"""The LightningModule. A batch names the graph that it is read against, so fixed graphs and tasks train alike."""

import math
import time
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor, distributed, nn
from torch.optim.lr_scheduler import LambdaLR

from kgframework.data.batches import stream_seed
from kgframework.data.module import GraphDataModule
from kgframework.errors import UserError
from kgframework.evaluation.entities import rank_entities
from kgframework.evaluation.ranks import metrics
from kgframework.facts import Batch
from kgframework.models.base import Ensemble, Model, ProductModel, members
from kgframework.models.tables import Lookup
from kgframework.recipe import Recipe
from kgframework.training.hardware import peak_memory_mb, wants_bfloat16
from kgframework.training.losses import LOSSES
from kgframework.training.optimizers import entity_tables, make_optimizer, rate_factor
from kgframework.training.softmax import full_softmax, sampled_softmax


@dataclass
class Progress:
    """What a run has reached. It is part of the checkpoint, so the best weights and their score cannot come apart."""

    history: list[dict[str, float]] = field(default_factory=list)  # an entry per epoch
    seconds: dict[str, float] = field(default_factory=lambda: {"train": 0.0, "validate": 0.0})
    best_epoch: int = 0
    best_mrr: float = -1.0
    waited: int = 0  # validations since the best
    stopped: bool = False


class LinkPredictor(LightningModule):
    """Trains `model` by `recipe`, and keeps the weights with the best validation MRR."""

    def __init__(self, model: Model, recipe: Recipe, data: GraphDataModule, seed: int) -> None:
        super().__init__()
        self.model, self.recipe, self.data, self.seed = model, recipe, data, seed
        self.progress = Progress()
        self.best_weights: dict[str, Tensor] = {}

    def setup(self, stage: str) -> None:
        recipe, device = self.recipe, self.trainer.strategy.root_device
        loss = LOSSES[recipe.loss]
        self.recipe_losses = {part: partial(loss, part, recipe=recipe) for part in members(self.model)}
        self.in_bfloat16 = wants_bfloat16(recipe.precision, device)
        self.epochs = self.trainer.max_epochs or 0

        lookups = {part: part.encoder for part in self.recipe_losses if isinstance(part.encoder, Lookup)}
        self.by_rows = bool(lookups) and loss is sampled_softmax and recipe.optimizer == "adam"
        for part, lookup in lookups.items():
            # Under the full softmax a sparse gradient is added into the product's dense one, which saves a CPU a table.
            in_place = loss is full_softmax and isinstance(part, ProductModel) and device.type == "cpu"
            lookup.sparse = self.by_rows or in_place
        if self.by_rows:  # the optimiser exchanges these rows itself
            tables = entity_tables(self.model)
            names = [name for name, p in self.named_parameters() if any(p is table for table in tables)]
            self._ddp_params_and_buffers_to_ignore = names

    def configure_optimizers(self) -> Any:
        optimizer = make_optimizer(self.model, self.recipe, self.by_rows)
        factor = partial(rate_factor, self.recipe, steps_per_epoch=len(self.data.sampler), epochs=self.epochs)
        schedule = LambdaLR(optimizer, lambda step: factor(step))  # a lambda is left out of the checkpoint
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_train_epoch_start(self) -> None:
        # Each epoch has its own random numbers, so a resumed run needs no generator state to repeat them.
        self.started = time.perf_counter()
        torch.manual_seed(stream_seed(self.seed, self.current_epoch))
        self.model.start_epoch(self.data.train, self.current_epoch, self.epochs)
        torch.manual_seed(stream_seed(self.seed, self.current_epoch, self.global_rank))
        self.model.train()
        self.loss_sum, self.rows = torch.zeros((), device=self.device), 0

    def training_step(self, batch: Batch) -> Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.in_bfloat16):
            first, *others = (part.loss(part.encode_step(batch), batch, of) for part, of in self.recipe_losses.items())
            loss = sum(others, first)
        self.loss_sum += loss.detach()
        self.rows += batch.size
        return loss

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if self.recipe.clip:  # here, because Lightning's own clipping refuses fused optimisers and sparse gradients
            dense = [p for p in self.parameters() if p.grad is not None and not p.grad.is_sparse]
            nn.utils.clip_grad_norm_(dense, self.recipe.clip)

    def on_train_epoch_end(self) -> None:
        progress, epoch = self.progress, self.current_epoch + 1
        loss = float(self.trainer.strategy.reduce(self.loss_sum)) / len(self.data.sampler)
        if not math.isfinite(loss):
            raise UserError(f"The loss became {loss} in epoch {epoch}. Start a new run with a lower recipe.lr.")
        seconds = time.perf_counter() - self.started
        progress.seconds["train"] += seconds
        logged = {
            "train/loss": loss,
            "train/lr": self.trainer.optimizers[0].param_groups[1]["lr"],
            "train/queries_per_second": self.rows * self.trainer.world_size / seconds,
            "train/peak_memory_mb": peak_memory_mb(self.device),
        }
        if epoch == self.epochs or epoch % (self.recipe.validate_every or math.ceil(self.epochs / 10)) == 0:
            logged |= {f"valid/{name}": value for name, value in self._validate(epoch).items()}
        progress.history.append({"epoch": epoch, "seconds": sum(progress.seconds.values()), **logged})
        for logger in self.loggers:
            logger.log_metrics(progress.history[-1], step=epoch)
        self.trainer.should_stop = progress.stopped

    def finish(self) -> None:
        """Let the model fit what rests on its trained weights. A resumed run repeats this, with the same result."""
        started = time.perf_counter()
        torch.manual_seed(self.seed)
        if isinstance(model := self.model.eval(), Ensemble):
            model.finish(self.data.train, lambda: self._measure()["mrr"])
        if distributed.is_initialized():  # sums on a GPU differ in their last bits, and all must rank with one model
            for value in self.model.state_dict().values():
                distributed.broadcast(value, src=0)
        self.progress.seconds["train"] += time.perf_counter() - started

    def _measure(self) -> dict[str, float]:
        split = self.data.valid
        sample = torch.randperm(split.facts.slots, generator=torch.Generator().manual_seed(0))
        slots = sample[: self.recipe.validation_queries].to(split.facts.entity.device)
        return metrics(rank_entities(self.model, split, self.data.known, slots))

    def _validate(self, epoch: int) -> dict[str, float]:
        started, progress = time.perf_counter(), self.progress
        if distributed.is_initialized():  # each process has seen other batches since DDP last sent the statistics
            for buffer in self.model.buffers():
                distributed.broadcast(buffer, src=0)
        measured = self._measure()
        if measured["mrr"] > progress.best_mrr:
            progress.best_epoch, progress.best_mrr, progress.waited = epoch, measured["mrr"], 0
            self.best_weights = {name: value.to("cpu", copy=True) for name, value in self.model.state_dict().items()}
        else:
            progress.waited += 1
        progress.stopped = epoch == self.epochs or progress.waited == self.recipe.patience
        progress.seconds["validate"] += time.perf_counter() - started
        return {name: value for name, value in measured.items() if name != "queries"}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(progress=asdict(self.progress), best_weights=self.best_weights)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.progress, self.best_weights = Progress(**checkpoint["progress"]), checkpoint["best_weights"]
