"""The LightningModule. A batch names the graph that it is read against, so fixed graphs and tasks train alike."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor, distributed, nn
from torch.optim.lr_scheduler import LambdaLR

from kgframework.data.batches import stream_seed
from kgframework.data.module import GraphDataModule
from kgframework.errors import UserError
from kgframework.evaluation.entities import rank_entities
from kgframework.evaluation.protocol import Evaluation, evaluate
from kgframework.evaluation.ranks import metrics
from kgframework.facts import Batch, Graph, Schema, Split
from kgframework.inference.rebuild import describe, model_class
from kgframework.models.base import Ensemble, Model, ProductModel, members
from kgframework.models.tables import Lookup
from kgframework.recipe import Recipe
from kgframework.runs import METRICS, measured
from kgframework.training.hardware import keep_freed_memory, peak_memory_mb, wants_bfloat16
from kgframework.training.losses import LOSSES, choose_loss
from kgframework.training.optimizers import entity_tables, make_optimizer, rate_factor
from kgframework.training.softmax import full_softmax, sampled_softmax

TOP = 10  # answers that `predict` gives for a query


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
    """Trains `model` by `recipe` on a `GraphDataModule`. The model and the recipe are dictionaries in a checkpoint."""

    def __init__(
        self,
        model: Model | dict[str, Any],
        recipe: Recipe | dict[str, Any] | None = None,
        seed: int = 0,
        rank_relations: bool = False,
    ) -> None:
        super().__init__()
        if isinstance(model, dict):
            keywords = dict(model["settings"])
            model = model_class(keywords.pop("_target_"), trust=None)(Schema(**model["schema"]), **keywords)
        self.model, self.seed, self.rank_relations = model, seed, rank_relations
        self.recipe = recipe if isinstance(recipe, Recipe) else Recipe(**recipe or {})
        self.progress, self.finished = Progress(), False
        self.best_weights: dict[str, Tensor] = {}  # kept by the callback `KeepBest`
        self.logged: dict[str, float] = {}  # in this epoch
        self.consulted: list[float] = []  # the validation MRRs by which an ensemble has chosen
        self.evaluations: dict[str, Evaluation] = {}  # the last of "valid" and of "test", with every rank

    @property
    def data(self) -> GraphDataModule:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    # Training

    def setup(self, stage: str) -> None:
        keep_freed_memory()
        if stage != "fit":
            return
        recipe, device = self.recipe, self.trainer.strategy.root_device
        loss = LOSSES[choose_loss(recipe.loss, self.model, device)]
        self.recipe_losses = {part: partial(loss, part, recipe=recipe) for part in members(self.model)}
        # A Trainer with a precision of its own has opened an autocast already.
        self.in_bfloat16 = self.trainer.precision == "32-true" and wants_bfloat16(recipe.precision, device)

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
        if not math.isfinite(steps := self.trainer.estimated_stepping_batches) or steps < 1:
            raise UserError("The learning rate's schedule needs a length: give the Trainer max_epochs or max_steps.")
        per_epoch = math.ceil(self.trainer.num_training_batches / self.trainer.accumulate_grad_batches)
        self.steps, self.epochs = int(steps), math.ceil(steps / per_epoch)
        optimizer = make_optimizer(self.model, self.recipe, self.by_rows)
        factor = partial(rate_factor, self.recipe, steps_per_epoch=per_epoch, steps=self.steps)
        schedule = LambdaLR(optimizer, lambda step: factor(step))  # a lambda is left out of the checkpoint
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_train_start(self) -> None:
        self.finished = False
        self._start_sums()  # a checkpoint from the middle of an epoch goes on without `on_train_epoch_start`

    def on_train_epoch_start(self) -> None:
        self._start_sums()
        # Each epoch has its own random numbers, so a resumed run needs no generator state to repeat them.
        torch.manual_seed(stream_seed(self.seed, self.current_epoch))
        self.model.start_epoch(self.data.train, self.current_epoch, self.epochs)
        torch.manual_seed(stream_seed(self.seed, self.current_epoch, self.global_rank))
        self.model.train()

    def _start_sums(self) -> None:
        self.started, self.logged = time.perf_counter(), {}
        self.loss_sum, self.batches, self.rows = torch.zeros((), device=self.device), 0, 0

    def training_step(self, batch: Batch) -> Tensor:
        with torch.autocast(self.device.type, torch.bfloat16) if self.in_bfloat16 else nullcontext():
            first, *others = (part.loss(part.encode_step(batch), batch, of) for part, of in self.recipe_losses.items())
            loss = sum(others, first)
        self.loss_sum += loss.detach()  # logged once an epoch: `self.log` would cost a small model a third of its step
        self.batches += 1
        self.rows += batch.size
        return loss

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: float | None = None, gradient_clip_algorithm: str | None = None
    ) -> None:
        """Lightning's own clipping refuses fused optimisers and sparse gradients."""
        if limit := gradient_clip_val or self.recipe.clip:
            clip: Any = nn.utils.clip_grad_value_ if gradient_clip_algorithm == "value" else nn.utils.clip_grad_norm_
            clip([p for p in self.parameters() if p.grad is not None and not p.grad.is_sparse], limit)

    def on_train_epoch_end(self) -> None:
        if not self.batches:  # Lightning repeats this hook when it resumes under max_steps
            return
        loss, seconds = self._mean_loss(), time.perf_counter() - self.started
        self.progress.seconds["train"] += seconds
        terms = [part.take_logged() for part in self.model.modules() if isinstance(part, Model)]
        self._log(
            {
                "seconds": sum(self.progress.seconds.values()),
                "train/loss": loss,
                "train/lr": self.trainer.optimizers[0].param_groups[1]["lr"],
                "train/queries_per_second": self.rows * self.trainer.world_size / seconds,
                "train/peak_memory_mb": peak_memory_mb(self.device),
                **{f"train/{name}": sum(own.get(name, 0) for own in terms) for name in chain(*terms)},
            }
        )
        self.progress.history.append({"epoch": self.current_epoch + 1, **self.logged})

    def _mean_loss(self) -> float:
        loss = float(self.trainer.strategy.reduce(self.loss_sum.clone())) / max(self.batches, 1)
        if not math.isfinite(loss):
            epoch = self.current_epoch + 1
            raise UserError(f"The loss became {loss} in epoch {epoch}. Start a new run with a lower recipe.lr.")
        return loss

    def _log(self, values: dict[str, float]) -> None:
        self.logged |= values
        self.log_dict({key: torch.tensor(value, dtype=torch.float64) for key, value in values.items()}, batch_size=1)

    def on_train_end(self) -> None:
        self.model.zero_grad()
        self.finish(self.data.train)

    def finish(self, graph: Graph) -> None:
        """Let an ensemble fit what depends on its trained weights, unless it has. This always gives the same result."""
        if not self.finished and isinstance(self.model, Ensemble):
            with self._timed("train"), torch.inference_mode(False):
                torch.manual_seed(self.seed)
                self.model.eval().finish(graph, self.validation_mrr)
                _broadcast(self.model.parameters(), self.model.buffers())  # sums on GPUs differ in their last bits
        self.finished = True

    # Validating, testing and predicting

    def validation_step(self, split: Split) -> None:
        if self.trainer.sanity_checking:  # the widest queries, so that a ranking that does not fit fails at once
            with self._ranking():
                chunk = self.model.queries_per_chunk(self.model.encode(split.graph))
                widest = split.facts.arity[split.facts.fact].argsort(descending=True, stable=True)
                rank_entities(self.model, split, self.data.known, widest[: min(chunk, self.recipe.validation_queries)])
        elif self.trainer.state.fn == "fit":
            self._mean_loss()
            before = time.perf_counter()
            with self._timed("validate"):
                _broadcast(self.model.buffers())  # each process has seen other batches since DDP last sent them
                sampled = self._rank_sample()
            seconds = sum(self.progress.seconds.values()) + before - self.started
            self.started += time.perf_counter() - before
            self._log({"seconds": seconds, **{f"valid/{name}": sampled[name] for name in METRICS}})
        else:
            self._evaluate(split, "valid", "validate")

    def test_step(self, split: Split) -> None:
        self._evaluate(split, "test", "test")

    def _evaluate(self, split: Split, name: str, phase: str) -> None:
        self.finish(self.data.train)
        with self._timed(phase), self._ranking():
            evaluation = evaluate(self.model, self.data.dataset, split, self.data.known, name, self.rank_relations)
        self.evaluations[name], parts = evaluation, measured(evaluation.metrics).items()
        self._log({f"{key}/{metric}": part[metric] for key, part in parts for metric in (*METRICS, "queries")})

    def validation_mrr(self) -> float:
        self.consulted.append(self._rank_sample()["mrr"])
        return self.consulted[-1]

    def _rank_sample(self) -> dict[str, float]:
        with self._ranking():
            split = self.data.valid
            sample = torch.randperm(split.facts.slots, generator=torch.Generator().manual_seed(0))
            slots = sample[: self.recipe.validation_queries].to(split.facts.entity.device)
            return metrics(rank_entities(self.model, split, self.data.known, slots))

    def on_predict_start(self) -> None:
        self.finish(self.data.train)
        with self._ranking():
            self.tables = self.model.encode(self.data.test.graph)

    def predict_step(self, slots: Tensor) -> dict[str, Tensor]:
        """For each `slot` [B] of the test facts, the best `entity` ids [B, TOP], unfiltered, and their `score`."""
        split = self.data.test
        with self._ranking():
            queries, slots = split.facts.queries(slots)
            scores = self.model.scores(self.tables, queries)
            if split.candidates is not None:
                scores = scores.masked_fill(~split.candidates, -torch.inf)
            score, entity = scores.topk(min(TOP, scores.shape[1]))
        return {"slot": slots, "entity": entity, "score": score}

    @contextmanager
    def _ranking(self) -> Iterator[None]:
        """In float32, and outside inference mode, whose tensors a graph's index could not hand to later training."""
        self.model.eval()
        with torch.inference_mode(False), torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            yield

    @contextmanager
    def _timed(self, phase: str) -> Iterator[None]:
        started, seconds = time.perf_counter(), self.progress.seconds
        yield
        seconds[phase] = seconds.get(phase, 0) + time.perf_counter() - started

    # Checkpoints

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        arguments = {"recipe": asdict(self.recipe), "seed": self.seed, "rank_relations": self.rank_relations}
        with suppress(UserError):  # a model that takes more than plain keywords must be given to `load_from_checkpoint`
            arguments["model"] = {"settings": describe(self.model, None), "schema": asdict(self.model.schema)}
        checkpoint.update(progress=asdict(self.progress), best_weights=self.best_weights)
        checkpoint.update(hyper_parameters=arguments, finished=self.finished)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.progress, self.best_weights = Progress(**checkpoint["progress"]), checkpoint["best_weights"]
        self.finished = checkpoint.get("finished", False)


def _broadcast(*groups: Iterator[Tensor]) -> None:
    """Give every process the first one's tensors. A `state_dict` may also hold some on the CPU, which NCCL refuses."""
    if distributed.is_initialized():
        for tensor in chain(*groups):
            distributed.broadcast(tensor.detach(), src=0)
