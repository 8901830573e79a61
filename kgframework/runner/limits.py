"""Refusing a model that cannot fit in memory, before any of it is allocated."""

import os
from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn

from kgframework.errors import UserError

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def memory_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limit = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.exists() else ""
    return min(machine, int(limit)) if limit.isdigit() else machine


def check_fits(make_model: Callable[[], nn.Module], copies: int, device: torch.device) -> None:
    """Build the model without storage, and weigh `copies` of its parameters against the memory of `device`."""
    try:
        with torch.device("meta"):
            parameters = list(make_model().parameters())
    except (NotImplementedError, RuntimeError, TypeError):  # a constructor that reads the values of tensors
        return
    needed, available = copies * sum(p.nbytes for p in parameters), memory_bytes(device)
    if needed > available:
        raise UserError(
            f"This model has {sum(p.numel() for p in parameters):,} parameters. Training them takes at least "
            f"{needed / 2**30:,.1f} GB, and the {device.type.upper()} has {available / 2**30:,.1f} GB. "
            "Make the model smaller, as with model.dim."
        )
