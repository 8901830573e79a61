"""Where this process stands among those that train one model."""

import os
from dataclasses import dataclass
from typing import Literal

from kgframework.errors import UserError


@dataclass(frozen=True)
class Place:
    rank: int = 0
    nodes: int = 1
    per_node: int = 1
    launcher: Literal["torchrun", "srun"] | None = None  # our own launcher sets the variables that torchrun does


def find_place(strategy: str) -> Place:
    """The place that a launcher has given this process. Slurm's tasks are ranks only if the settings ask for DDP."""
    env = os.environ
    if "LOCAL_WORLD_SIZE" in env and int(env["WORLD_SIZE"]) > 1:
        per_node = int(env["LOCAL_WORLD_SIZE"])
        return Place(int(env["RANK"]), int(env["WORLD_SIZE"]) // per_node, per_node, "torchrun")
    if strategy == "ddp" and int(env.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        nodes = int(env["SLURM_NNODES"])
        return Place(int(env["SLURM_PROCID"]), nodes, int(env["SLURM_STEP_NUM_TASKS"]) // nodes, "srun")
    return Place()


def count_gpus(accelerator: str) -> int:
    """The CUDA GPUs that the settings allow. Apple's are left out: they lack the float64 that ranks are kept in."""
    import torch

    gpus = 0 if accelerator == "cpu" else torch.cuda.device_count()
    if not gpus and accelerator in ("gpu", "cuda"):
        raise UserError("torch finds no CUDA GPU to use. Train with trainer=cpu, or install a torch built for CUDA.")
    return gpus


def count_devices(accelerator: str, devices: int | str | list[int]) -> int:
    """How many processes the settings ask for on this machine."""
    gpus = count_gpus(accelerator)
    if devices in ("auto", -1):
        return max(gpus, 1)
    indices = devices if isinstance(devices, list) else range(int(devices))
    if (gpus or isinstance(devices, list)) and max(indices) >= gpus:
        raise UserError(f"trainer.devices={devices} does not fit this machine, which has {gpus} GPU(s).")
    return len(indices)
