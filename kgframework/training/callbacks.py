"""The callbacks of every run: the best weights and the stopping rule, checkpoints, and the progress bar."""

import logging
import math
import pickle
import time
import zipfile
from pathlib import Path
from typing import Any

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Callback, Checkpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO
from tqdm.auto import tqdm

from kgframework.errors import UserError
from kgframework.files import replacing

log = logging.getLogger(__name__)


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip() is None:  # torch.load does not look at the checksums
                return torch.load(path, "cpu", weights_only=True, mmap=True)
    except (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, EOFError):
        pass
    raise UserError(f"{path} is cut off or damaged. Copy it again, or delete it to train from the start.")


class SafeCheckpointIO(TorchCheckpointIO):
    """Lightning's own writer can lose the old checkpoint in a crash, and hides an unwritable folder."""

    def __init__(self, stamp: dict[str, Any]) -> None:
        self.stamp = stamp  # goes into every checkpoint

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with replacing(Path(path), binary=True) as file:
            torch.save(checkpoint | self.stamp, file)


class KeepBest(Callback):
    """Ends training with the weights that had the best validation MRR, and stops it by the recipe's `patience`."""

    def on_validation_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any, **__: Any) -> None:
        if trainer.state.fn != "fit" or trainer.sanity_checking:
            return
        progress, mrr, epoch = pl_module.progress, pl_module.logged["valid/mrr"], trainer.current_epoch + 1
        progress.waited += 1
        if mrr > progress.best_mrr:
            progress.best_epoch, progress.best_mrr, progress.waited = epoch, mrr, 0
            weights = pl_module.model.state_dict()
            pl_module.best_weights = {name: value.to("cpu", copy=True) for name, value in weights.items()}
        if progress.waited >= (pl_module.recipe.patience or math.inf) and epoch >= (trainer.min_epochs or 0):
            trainer.should_stop = True

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        if pl_module.best_weights:
            pl_module.model.load_state_dict(pl_module.best_weights)


class ValidateLast(Checkpoint):
    """Has the last weights validated, in whichever epoch training ends. As a `Checkpoint` it runs after the timer."""

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any, **__: Any) -> None:
        if trainer.should_stop or trainer.global_step >= pl_module.steps:
            trainer.should_stop, trainer.check_val_every_n_epoch = True, 1


class SaveLast(Checkpoint):
    """Saves at the ends of epochs, from where a resume is exact, as often as a twentieth of the time allows."""

    def __init__(self, path: Path) -> None:
        self.path, self.due = path, 0.0

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.strategy.broadcast(trainer.global_step) != trainer.global_step:
            raise UserError("The nodes see different checkpoints. Put out= on a file system that they all share.")

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        started = time.perf_counter()
        pl_module.progress.stopped = trainer.should_stop and trainer.current_epoch + 1 >= (trainer.min_epochs or 0)
        if pl_module.batches and trainer.strategy.broadcast(pl_module.progress.stopped or started >= self.due):
            trainer.save_checkpoint(self.path, weights_only=False)
            self.due = started + 20 * (time.perf_counter() - started)


class ShowProgress(Checkpoint):
    """One bar for the whole run on a terminal, and a log line per validation. As a `Checkpoint` it runs last."""

    def __init__(self, bar: bool) -> None:
        self.shown = bar

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self.bar = tqdm(
            total=pl_module.steps,
            initial=trainer.global_step,
            unit="step",
            leave=False,
            disable=None if self.shown and trainer.is_global_zero else True,
        )

    def on_before_optimizer_step(self, *_: Any, **__: Any) -> None:
        self.bar.update()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        entry = pl_module.progress.history[-1]
        line = f"epoch {entry['epoch']}/{pl_module.epochs}  loss {entry['train/loss']:.4f}"
        self.bar.set_description(line)
        if "valid/mrr" in entry and trainer.is_global_zero:
            log.info(f"{line}  valid MRR {entry['valid/mrr']:.4f}  {entry['seconds']:.1f} s")

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.bar.close()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        if hasattr(self, "bar"):
            self.bar.close()
