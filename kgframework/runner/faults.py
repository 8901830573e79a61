"""Turning signals and exhausted resources into a message that names the cause and the way on."""

import errno
import logging
import shlex
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kgframework.errors import UserError

log = logging.getLogger(__name__)

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
NO_RIGHT = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST)


def how_to_continue(folder: Path) -> str:
    return f"To go on from the last checkpoint, repeat the command with out={shlex.quote(str(folder))}"


@contextmanager
def stoppable(advice: str) -> Iterator[None]:
    """End on Ctrl-C with `KeyboardInterrupt` and on SIGTERM with code 143, whatever Lightning makes of them."""
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        raise SystemExit(128 + number)

    signals = [signal.SIGINT, signal.SIGTERM] if threading.current_thread() is threading.main_thread() else []
    # A handler of the host's own stays: under submitit, SIGTERM only announces the signal that requeues the job.
    signals = [number for number in signals if number == signal.SIGINT or not callable(signal.getsignal(number))]
    previous = {number: signal.signal(number, stop) for number in signals}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        if received:  # whatever the exception has become on its way here
            log.warning(f"Stopped by {signal.Signals(received[0]).name}. {advice}")
            raise (KeyboardInterrupt if received[0] == signal.SIGINT else SystemExit(128 + received[0])) from None


@contextmanager
def explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None:  # torch.save hides a full disk behind a RuntimeError of its own
            if message := _explanation(cause, folder):
                raise UserError(message) from error
            cause = cause.__context__
        raise


def _explanation(error: BaseException, folder: Path) -> str | None:
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        return f"There is no room to write {error.filename or folder} ({error.strerror}). {how_to_continue(folder)}"
    if isinstance(error, OSError) and error.errno in NO_RIGHT and error.filename:
        path = Path(error.filename).absolute()
        if path.is_relative_to(folder.absolute()) or folder.absolute().is_relative_to(path):
            return f"Cannot write {error.filename} ({error.strerror}). Give out=FOLDER a place that you can write to."
    if type(error).__name__ == "MisconfigurationException" or str(error).startswith("Early stopping conditioned"):
        return f"Lightning refuses these settings: {error}"
    if isinstance(error, MemoryError) or any(s in str(error) for s in ("out of memory", "can't allocate memory")):
        return "Memory ran out. Start a run with a smaller model or recipe.batch_size, or with recipe.loss=sampled."
    return None
