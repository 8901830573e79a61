"""Refusing a model that cannot fit in memory, before any of it is allocated."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import torch

from kgframework.errors import UserError
from kgframework.models.base import Model

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def memory_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limit = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.exists() else ""
    return min(machine, int(limit)) if limit.isdigit() else machine


def outline(make_model: Callable[[], Model]) -> Model:
    """The model without storage, unless its constructor reads the values of tensors."""
    with suppress(NotImplementedError, RuntimeError, TypeError), torch.device("meta"):
        return make_model()
    return make_model()


def check_fits(model: Model, loss: str, device: torch.device) -> None:
    # The weights and the best ones so far; and unless rows are updated one by one, a gradient and two moments.
    parameters, copies = list(model.parameters()), 2 if loss == "sampled" else 5
    needed, available = copies * sum(p.nbytes for p in parameters), memory_bytes(device)
    if needed > available:
        raise UserError(
            f"This model has {sum(p.numel() for p in parameters):,} parameters. Training them takes at least "
            f"{needed / 2**30:,.1f} GB, and the {device.type.upper()} has {available / 2**30:,.1f} GB. "
            "Make the model smaller, as with model.dim."
        )
