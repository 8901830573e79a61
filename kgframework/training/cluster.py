"""Where this process stands among those that train one model, and which GPUs and cores it may use."""

import logging
import os
from dataclasses import dataclass
from functools import cache
from typing import Literal

from kgframework.errors import UserError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Place:
    rank: int = 0
    local_rank: int = 0  # on its own machine
    processes: int = 1
    launcher: Literal["torchrun", "srun"] | None = None  # our own launcher sets the variables that torchrun does


def find_place(strategy: str) -> Place:
    """The place that a launcher has given this process. Slurm's tasks are ranks only if the settings ask for DDP."""
    env = os.environ
    if "LOCAL_WORLD_SIZE" in env and int(env["WORLD_SIZE"]) > 1:
        return Place(int(env["RANK"]), int(env["LOCAL_RANK"]), int(env["WORLD_SIZE"]), "torchrun")
    if strategy == "ddp" and (tasks := int(env.get("SLURM_STEP_NUM_TASKS", 1))) > 1:
        return Place(int(env["SLURM_PROCID"]), int(env["SLURM_LOCALID"]), tasks, "srun")
    return Place()


def count_cores() -> int:
    """The cores of this job's allocation, which on a cluster are a small part of the machine's."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, int(os.environ.get("SLURM_CPUS_PER_TASK", cores)))


def share_of_cores(processes: int) -> dict[str, str]:
    """The environment for each of several `processes`. The user's own OMP_NUM_THREADS wins."""
    return {"OMP_NUM_THREADS": str(max(count_cores() // processes, 1)), **os.environ}


def count_gpus(accelerator: str) -> int:
    """The CUDA GPUs that `accelerator` allows. Apple's are left out: they lack the float64 that ranks are kept in."""
    import torch

    gpus = 0 if accelerator == "cpu" else torch.cuda.device_count()
    fault = _cuda_fault() if gpus else "torch finds no CUDA GPU"
    if fault and accelerator in ("gpu", "cuda"):
        raise UserError(f"{fault}. Train with trainer=cpu, or install a build of torch that suits the GPU.")
    if fault and gpus:
        _warn_once(f"{fault}, so the CPU is used. A build of torch for another CUDA may suit it: see docs/faults.md.")
    return 0 if fault else gpus


_warn_once = cache(log.warning)


def _cuda_fault() -> str | None:
    """Why torch cannot use the GPUs that it counts, if it cannot. This allocates nothing on them."""
    import torch

    try:
        torch.cuda.init()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        return f"CUDA cannot start ({str(error).partition('. ')[0]})"
    built_for = [int(name[3:].rstrip("af")) for name in torch.cuda.get_arch_list() if name.startswith("sm_")]
    major, minor = torch.cuda.get_device_capability()
    if built_for and 10 * major + minor < min(built_for):
        return f"The {torch.cuda.get_device_name()} is too old for this build of torch"
    return None


def choose_gpus(accelerator: str, devices: int | str | list[int]) -> list[int | None]:
    """The GPU of each process that the settings ask for on this machine, or None for each on the CPU."""
    gpus = count_gpus(accelerator)
    if devices in ("auto", -1):
        return [*range(gpus)] or [None]
    chosen = devices if isinstance(devices, list) else range(int(devices))
    if (gpus or isinstance(devices, list)) and max(chosen) >= gpus:
        raise UserError(f"trainer.devices={devices} does not fit this machine, which has {gpus} usable GPU(s).")
    return [*chosen] if gpus else [None] * len(chosen)


def own_device(place: Place, accelerator: str, devices: int | str | list[int]) -> str:
    """A launcher may show a process all of its machine's GPUs, or only its own, as `srun --gpus-per-task` does."""
    gpus = choose_gpus(accelerator, devices if isinstance(devices, list) else "auto")
    gpu = gpus[place.local_rank % len(gpus)]
    return "cpu" if gpu is None else f"cuda:{gpu}"
