"""Tiny runs of `kgf`, in this process or in forks of it, which spare the seconds that importing Lightning takes."""

import json
import multiprocessing
import os
import socket
import sys

import pytest

from kgframework.cli import main

TINY = ["logger=csv", "trainer.accelerator=cpu", "dataset.size=100", "recipe.precision=float32"]
HYSAE = [*TINY, "model=hysae_i", "model.dim=16", "trainer.max_epochs=4"]
METANIR = [
    *TINY,
    "model=metanir_walks",
    "dataset=demo_inductive",
    "model.dim=16",
    "trainer.max_epochs=3",
    "recipe.batch_size=32",
]


def train(*arguments):
    main(["train", *map(str, arguments)])


def refusal(*arguments):
    """The message with which `kgf train` ends."""
    with pytest.raises(SystemExit) as ended:
        train(*arguments)
    assert str(ended.value.code).startswith("Error: ")
    return ended.value.code


def result_of(folder):
    return json.loads((folder / "result.json").read_text())


def contents(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def fork(function, *arguments, env=(), stderr=None):
    """Start `function` in a copy of this process."""

    def work():
        os.environ.update(env)
        if stderr:
            sys.stderr = stderr.open("w", buffering=1)
        function(*arguments)

    process = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    process.start()
    return process


def exit_code(process):
    process.join(120)
    process.kill()
    return process.exitcode


def loopback():
    """The variables that let ranks meet on this machine."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    interface = "lo0" if sys.platform == "darwin" else "lo"
    return {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "GLOO_SOCKET_IFNAME": interface}


def on_ranks(world, function, *arguments):
    """Run `function` on `world` forks, placed as torchrun would place them, and return their exit codes."""
    shared = loopback() | {"WORLD_SIZE": str(world), "LOCAL_WORLD_SIZE": str(world)}
    places = [{"RANK": str(rank), "LOCAL_RANK": str(rank)} for rank in range(world)]
    return [exit_code(process) for process in [fork(function, *arguments, env=shared | place) for place in places]]
