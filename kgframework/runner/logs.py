"""Where the package's log lines go."""

import logging
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from kgframework.errors import UserError
from kgframework.runner.folder import LOG
from kgframework.terminal import printable


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(printable(self.format(record)), file=sys.stderr)  # above the progress bar


class _File(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is reported once, by the next checkpoint."""


@contextmanager
def _logging_to(handler: logging.Handler) -> Iterator[None]:
    logger = logging.getLogger("kgframework")
    logger.setLevel(logging.INFO)
    if not any(type(other) is type(handler) is _Terminal for other in logger.handlers):
        logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        with suppress(OSError):
            handler.close()


def logging_to_terminal() -> AbstractContextManager[None]:
    return _logging_to(_Terminal())


@contextmanager
def logging_to_file(folder: Path) -> Iterator[None]:
    """The run's log also keeps the error that ends it."""
    handler = _File(folder / LOG, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    with _logging_to(handler):
        try:
            yield
        except Exception as error:
            trace = None if isinstance(error, UserError) else sys.exc_info()
            handler.handle(logging.makeLogRecord({"msg": f"Error: {error}", "exc_info": trace}))
            raise
