"""Assembling a Lightning Trainer, and running it to the best weights."""

import logging
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import LightningEnvironment, SLURMEnvironment, TorchElasticEnvironment
from lightning.pytorch.strategies import DDPStrategy

from kgframework.training.callbacks import Rehearse, SafeCheckpointIO, SaveLast, ShowProgress
from kgframework.training.cluster import Place
from kgframework.training.module import LinkPredictor, Progress

ENVIRONMENTS: dict[str | None, Callable[[], Any]] = {
    None: LightningEnvironment,
    "torchrun": TorchElasticEnvironment,
    "srun": partial(SLURMEnvironment, auto_requeue=False),  # its requeue would resume from the middle of an epoch
}


def make_trainer(
    place: Place, device: str, checkpoint: Path, logger: Logger | None, stamp: dict[str, Any], **options: Any
) -> Trainer:
    """A Trainer for this process alone, or for its place among those that a launcher has started."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", module="lightning")
    # Named outright, or Lightning would take any Slurm job for one of its own, and start ranks by itself.
    environment = ENVIRONMENTS[place.launcher]()
    placed: dict[str, Any] = {
        "accelerator": device,
        "devices": options["devices"] if isinstance(options["devices"], list) else place.per_node,
        "num_nodes": place.nodes,
        # A step leaves the layers of absent arities unused.
        "strategy": DDPStrategy(find_unused_parameters=True) if place.launcher else "auto",
    }
    return Trainer(
        **options | placed,
        logger=logger or False,
        callbacks=[Rehearse(), ShowProgress(), SaveLast(checkpoint)],
        plugins=[SafeCheckpointIO(stamp), environment],
        default_root_dir=checkpoint.parent,
        use_distributed_sampler=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )


def fit(module: LinkPredictor, trainer: Trainer, checkpoint: Path) -> Progress:
    """Train, or go on from `checkpoint`. The model and the data end on the device, the model with its best weights."""
    device = trainer.strategy.root_device
    if checkpoint.exists():
        module.on_load_checkpoint(torch.load(checkpoint, "cpu", weights_only=True, mmap=True))
    if not module.progress.stopped and any(p.requires_grad for p in module.parameters()):
        resume = checkpoint if checkpoint.exists() else None
        trainer.fit(module, datamodule=module.data, ckpt_path=resume, weights_only=True)
    else:
        module.data.place(device)
    if module.best_weights:
        module.model.load_state_dict(module.best_weights)
    module.model.zero_grad()
    module.model.to(device)
    module.finish()
    return module.progress
