"""What the machine offers, and what a run has used of it."""

import ctypes
import gc
import math
import platform
import resource
import sys
from contextlib import suppress
from pathlib import Path

import torch

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # of glibc's malloc.h

_held_at_start = math.inf  # MB, when memory was last collected


def wants_bfloat16(precision: str, device: torch.device) -> bool:
    """`auto` trains in bfloat16 only where the processor has instructions for it: emulated, it is slower."""
    if precision != "auto":
        return precision == "bfloat16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def keep_freed_memory() -> None:
    """glibc returns a step's buffers to the system, and page faults on getting them back take a quarter of a step."""
    with suppress(AttributeError):
        libc = ctypes.CDLL(None)
        if libc.mallopt(M_MMAP_THRESHOLD, 2**27) or libc.mallopt(M_MMAP_THRESHOLD, 2**25):  # the most before glibc 2.35
            libc.mallopt(M_TRIM_THRESHOLD, 2**30)


def reset_peak_memory() -> None:
    """Start a run's count afresh, so that a job of a sweep does not inherit the memory of an earlier one."""
    global _held_at_start
    if _memory_mb("VmRSS") > _held_at_start + 16:  # collecting takes a tenth of a second, which tiny runs are spared
        gc.collect()  # a Trainer, its module and its data refer to each other
        with suppress(AttributeError):  # glibc keeps freed memory until it is told otherwise
            ctypes.CDLL(None).malloc_trim(0)
        _held_at_start = math.inf
    _held_at_start = min(_held_at_start, _memory_mb("VmRSS"))
    if torch.cuda.is_initialized():
        torch.cuda.reset_peak_memory_stats()
    with suppress(OSError):  # only Linux can forget a process's peak
        Path("/proc/self/clear_refs").write_text("5")


def peak_memory_mb(device: torch.device) -> float:
    """The most memory held so far: by tensors on a GPU, or else by this whole process."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device) / 2**20
    return _memory_mb("VmHWM")


def _memory_mb(field: str) -> float:
    """Only Linux tells the present size and a peak that can be reset. Elsewhere both are the process's peak."""
    with suppress(OSError, IndexError):
        return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    return f"{name}, {torch.get_num_threads()} thread(s)"
