"""Assembling a Lightning Trainer, and running it to the best weights."""

import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint, ProgressBar
from lightning.pytorch.plugins.environments import LightningEnvironment, SLURMEnvironment
from lightning.pytorch.strategies import DDPStrategy

from kgframework.data.module import GraphDataModule
from kgframework.training.callbacks import KeepBest, SafeCheckpointIO, SaveLast, ShowProgress, ValidateLast
from kgframework.training.cluster import Place
from kgframework.training.module import LinkPredictor


class Launched(LightningEnvironment):
    """A process that a launcher has started. To Lightning each is a node with one device, whichever GPUs it sees."""

    creates_processes_externally = True

    def __init__(self, place: Place) -> None:
        super().__init__()
        self.place, env = place, os.environ
        if place.launcher == "srun":
            nodes = env.get("SLURM_STEP_NODELIST") or env["SLURM_NODELIST"]
            step = 64 * int(env["SLURM_JOB_ID"]) + int(env.get("SLURM_STEP_ID", 0))
            env.setdefault("MASTER_ADDR", SLURMEnvironment.resolve_root_node_address(nodes))
            env.setdefault("MASTER_PORT", str(15000 + step % 15000))

    def local_rank(self) -> int:
        return 0

    def node_rank(self) -> int:
        return self.place.rank

    def teardown(self) -> None:
        """The launcher's variables stay for the next run."""


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Hide Lightning's tips and its warnings about a run's deliberate choices, but not the reports of callbacks."""
    levels = {"pytorch": "WARNING", "fabric": "WARNING", "pytorch.profilers": "INFO", "pytorch.callbacks": "INFO"}
    with ExitStack() as stack, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        for name, level in levels.items():
            logger = logging.getLogger(f"lightning.{name}")
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(level)
        yield


def make_trainer(
    place: Place,
    device: torch.device,
    checkpoint: Path,
    stamp: dict[str, Any],
    callbacks: Sequence[Callback] = (),
    enable_progress_bar: bool = True,
    **options: Any,
) -> Trainer:
    """A Trainer for this process at its `place`. `stamp` goes into its checkpoints, and `options` to Lightning."""
    for callback in callbacks:
        if isinstance(callback, ModelCheckpoint) and callback.dirpath is None:  # its last.ckpt is not the run's
            callback.dirpath = os.path.realpath(checkpoint.with_name("monitored"))
    options = {"enable_model_summary": False, "logger": False, **options}
    if device.type == "cpu" and torch.cuda.device_count():
        # Lightning has torch take any counted GPU for a working one, and torch's optimisers would then call into CUDA.
        os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "0"
    their_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
    trainer = Trainer(
        accelerator=device.type,
        devices=1 if device.type == "cpu" else [device.index or 0],
        num_nodes=place.processes,
        # A step leaves the layers of absent arities unused.
        strategy=DDPStrategy(find_unused_parameters=True) if place.launcher else "auto",
        # Named outright, or Lightning would take any Slurm job for one of its own, and start ranks by itself.
        plugins=[SafeCheckpointIO(stamp), Launched(place) if place.launcher else LightningEnvironment()],
        callbacks=[
            *callbacks,
            KeepBest(),
            ValidateLast(),
            ShowProgress(bar=enable_progress_bar and not their_bar),
            SaveLast(checkpoint),
        ],
        default_root_dir=checkpoint.parent,
        enable_progress_bar=their_bar,
        **options,
    )
    # Lightning's handler ends a run on SIGTERM with code 0, even where the signal only announces a requeue.
    trainer._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]
    return trainer


def fit(module: LinkPredictor, data: GraphDataModule, trainer: Trainer, checkpoint: Path) -> None:
    """Train, or go on from `checkpoint`, to the best weights. A model without weights or epochs is left as it is."""
    resume = checkpoint if checkpoint.exists() else None
    if resume and (saved := torch.load(resume, "cpu", weights_only=True, mmap=True))["progress"]["stopped"]:
        module.on_load_checkpoint(saved)
        module.load_state_dict(saved["state_dict"])
        module.model.load_state_dict(module.best_weights or module.model.state_dict())
    elif trainer.max_epochs and any(p.requires_grad for p in module.parameters()):
        trainer.fit(module, datamodule=data, ckpt_path=resume, weights_only=True)
