"""One process per device, for DDP on one machine.

Lightning's own launcher runs the command line again, so under a sweep each rank would run the whole sweep, and could
draw settings of its own. Here a rank is handed the resolved settings of one job, and knows nothing of Hydra.
"""

import os
import signal
import socket
import subprocess
import sys
import threading
import traceback
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import Any

from kgframework.errors import UserError
from kgframework.runner.config import Settings
from kgframework.runner.faults import explained, how_to_continue
from kgframework.runner.logs import logging_to_file, logging_to_terminal
from kgframework.training.cluster import share_of_cores

GRACE_SECONDS = 15  # for the first rank to close its tracker


def run_on_ranks(count: int, settings: Settings, folder: Path, objects: Sequence[Any]) -> dict[str, Any]:
    """Run the job on `count` processes. The first to fail ends them all."""
    from torch.distributed import TCPStore

    listener = socket.create_server(("127.0.0.1", 0))
    host, port = listener.getsockname()
    store = TCPStore(host, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach())
    environment = {
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "TORCH_CPP_LOG_LEVEL": "ERROR",  # or DDP remarks on every model that happens to use all its parameters
        **share_of_cores(count),
        "MASTER_ADDR": host,
        "MASTER_PORT": str(store.port),
        "TORCHELASTIC_USE_AGENT_STORE": "True",  # the ranks meet at our store
        "WORLD_SIZE": str(count),
        "LOCAL_WORLD_SIZE": str(count),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    ranks: dict[Any, tuple[int, subprocess.Popen[bytes]]] = {}
    with ExitStack() as stack:
        for rank in range(count):
            ours, theirs = Pipe()
            stack.callback(ours.close)
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                    env=environment | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
                    pass_fds=[theirs.fileno()],
                )
            stack.callback(_end, process, GRACE_SECONDS if rank == 0 else 0)
            ours.send((settings, folder, objects))
            ranks[ours] = rank, process

        results: dict[int, dict[str, Any]] = {}
        while len(results) < count:
            ready = wait([pipe for pipe, (rank, _) in ranks.items() if rank not in results])
            outcomes = {ranks[pipe][0]: _receive(pipe, *ranks[pipe], folder) for pipe in ready}
            failures = [outcome for outcome in outcomes.values() if isinstance(outcome, Exception)]
            if failures:  # a rank that loses a peer fails too, with a less telling error
                raise max(failures, key=lambda failure: isinstance(failure, UserError))
            results |= outcomes
        for _, process in ranks.values():
            process.wait()
    return results[0]


def _receive(pipe: Any, rank: int, process: subprocess.Popen[bytes], folder: Path) -> Any:
    try:
        return pipe.recv()
    except (EOFError, ConnectionError):
        code = process.wait()
        how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"ended with code {code}"
        hint = " (as when memory runs out)" if code == -signal.SIGKILL else ""
        return UserError(f"The process of rank {rank} {how}{hint}. {how_to_continue(folder)}")


def _end(process: subprocess.Popen[bytes], grace: float) -> None:
    process.send_signal(signal.SIGUSR1)
    with suppress(subprocess.TimeoutExpired):
        process.wait(grace)
    process.kill()
    process.wait()


def _work(pipe: Connection) -> None:
    """The life of a rank: it receives a job, and sends back the result or the error."""
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGUSR2:  # the launcher gets these too, and decides for all
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGUSR1, lambda *_: sys.exit(143))
    settings, folder, objects = pipe.recv()

    def end_with_launcher() -> None:
        wait([pipe])
        os._exit(1)

    threading.Thread(target=end_with_launcher, daemon=True).start()
    from kgframework.runner.run import run

    with ExitStack() as stack:
        if os.environ["RANK"] == "0":
            stack.enter_context(logging_to_terminal())
            stack.enter_context(logging_to_file(folder))
        try:
            with explained(folder):
                outcome: Any = run(settings, folder, objects=objects)
        except UserError as error:
            outcome = error
        except Exception:
            outcome = RuntimeError(f"Rank {os.environ['RANK']} failed:\n{traceback.format_exc()}")
    pipe.send(outcome)


if __name__ == "__main__":
    _work(Connection(int(sys.argv[1])))
