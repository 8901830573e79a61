"""Machines that differ from ours: their GPUs, cores, file systems and working directories."""

import errno
import fcntl
import os
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from forks import HYSAE, exit_code, fork, refusal, result_of, train
from hydra.core.plugins import Plugins
from hydra.core.singleton import Singleton

import kgframework
from kgframework.runner import folder as folders
from kgframework.training import cluster, hardware
from kgframework.training.cluster import Place

BRIEF = [*HYSAE, "trainer.max_epochs=1"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pretend_gpus(monkeypatch, count, capability=(9, 0)):
    cuda = {"device_count": count, "init": None, "get_device_capability": capability, "get_device_name": "Tesla P100"}
    for name, answer in (cuda | {"get_arch_list": ["sm_75", "sm_90a", "compute_120"]}).items():
        monkeypatch.setattr(torch.cuda, name, lambda answer=answer: answer)


def test_a_gpu_on_which_cuda_cannot_start_is_passed_over(monkeypatch):
    def init():
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 11040). Please update it.")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "init", init)
    monkeypatch.setenv("PYTORCH_NVML_BASED_CUDA_CHECK", "1")  # as importing Lightning leaves it
    train(*BRIEF, "trainer.accelerator=auto", "out=run")
    assert "too old (found version 11040)), so the CPU is used" in Path("run/run.log").read_text()
    assert "driver on your system is too old" in refusal(*BRIEF, "trainer.accelerator=gpu", "out=other")


def test_a_card_that_torch_was_not_built_for_is_passed_over(monkeypatch, caplog):
    pretend_gpus(monkeypatch, 1, capability=(6, 0))
    assert cluster.count_gpus("auto") == 0 and "Tesla P100 is too old" in caplog.text


@pytest.mark.parametrize(("visible", "devices", "own"), [(1, "auto", 0), (4, "auto", 1), (4, [0, 2], 2)])
def test_a_task_finds_its_gpu_whether_it_sees_one_or_all(monkeypatch, visible, devices, own):
    pretend_gpus(monkeypatch, visible)
    assert cluster.own_device(Place(3, 1, 4, "srun"), "auto", devices) == f"cuda:{own}"


def test_threads_come_from_the_allocation(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(os, "cpu_count", lambda: 128)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    assert cluster.share_of_cores(2)["OMP_NUM_THREADS"] == "4"
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "6")
    assert cluster.share_of_cores(2)["OMP_NUM_THREADS"] == "3"


def test_a_processor_without_a_name_and_a_device_without_float64(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    train(*BRIEF, "out=run")
    assert result_of(Path("run"))["hardware"].endswith("1 thread(s)")

    def empty(*size, dtype=None, device=None, real=torch.empty, **more):
        if (device, dtype) == ("mps", torch.float64):
            raise TypeError("Cannot convert a MPS Tensor to float64 dtype")
        return real(*size, dtype=dtype, **more)

    monkeypatch.setattr(torch, "empty", empty)
    with pytest.raises(kgframework.UserError, match="'mps' with float64"):
        kgframework.load("run", device="mps")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can forget a peak")
def test_a_jobs_peak_memory_is_its_own():
    cpu = torch.device("cpu")
    hardware.reset_peak_memory()
    before, job = hardware.peak_memory_mb(cpu), [torch.ones(2**25)]
    job.append(job)  # as a Trainer and its module refer to each other
    assert hardware.peak_memory_mb(cpu) > before + 100
    del job
    hardware.reset_peak_memory()
    assert hardware.peak_memory_mb(cpu) < before + 20


@pytest.mark.parametrize("number", [errno.ENOSYS, 524])
def test_a_file_system_without_flock(monkeypatch, number):
    def flock(*_):
        raise OSError(number, "flock")

    def die_holding():
        with folders.claim(Path("run")):
            signal.raise_signal(signal.SIGKILL)

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(folders, "LEASE_SECONDS", 0.5)
    with folders.claim(Path("run")):
        assert exit_code(fork(train, *BRIEF, "out=run", stderr=Path("stderr"))) == 1
    assert "Another job is running" in Path("stderr").read_text()
    assert exit_code(fork(die_holding)) == -signal.SIGKILL
    train(*BRIEF, "out=run")
    assert result_of(Path("run"))["epochs"] == 1


def test_no_code_is_run_from_the_working_directory():
    def start_afresh():
        Singleton._instances.pop(Plugins, None)
        train(*BRIEF)
        assert not find_spec("theirs")  # or an optional import of some library could find a file here

    Path("hydra_plugins").mkdir()
    for name in "hydra_plugins/theirs.py", "theirs.py":
        Path(name).write_text("open('imported', 'w')")
    assert exit_code(fork(start_afresh)) == 0 and not Path("imported").exists()


def test_make_replaces_an_environment_with_an_unsupported_python_and_takes_a_build():
    def script(path, text):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(f"#!/bin/sh\n{text}\n")
        Path(path).chmod(0o755)

    script(".venv/bin/python", 'test "$1" != -c')
    script("records", 'echo "$@" >> calls')
    script("supported", 'test "$1" = -c || { echo "$@" >> calls; cp records .venv/bin/python; }')
    for name in ".venv/pyvenv.cfg", "pyproject.toml":
        Path(name).touch()
    make = ["make", "-f", Path(__file__).parents[1] / "Makefile", "setup", "BUILD=cu126", "VENV=.venv"]
    assert "3.11 to 3.13" in subprocess.run([*make, "PYTHON=false"], capture_output=True, text=True).stdout
    subprocess.run([*make, "PYTHON=./supported"], check=True, capture_output=True)
    made, installed, _ = Path("calls").read_text().splitlines()
    assert made == "-m venv --clear .venv" and "+cu126 --index-url" in installed
