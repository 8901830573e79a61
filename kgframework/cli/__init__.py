"""The `kgf` command. Each subcommand is a module of this package, imported only when it is called."""

import argparse
import gc
import importlib
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from kgframework import __version__
from kgframework.errors import UserError, unknown
from kgframework.terminal import printable

COMMANDS = {
    "train": "train, validate and test a model: kgf train model=hysae_e dataset=fb_auto",
    "search": "look for the settings with the best validation MRR",
    "predict": "rank the answers to a question: kgf predict RUN_OR_FILE RELATION ENTITY '?' ...",
    "check": "find the facts that are likeliest to be wrong",
    "complete": "fill a table's empty cells, or list the facts that a graph lacks",
    "update": "add and retract facts, and save the result as a new run",
    "evaluate": "measure a trained model, on its own test facts or on others",
    "export": "write a trained model's vectors with their names",
    "report": "compare runs on one HTML page, with Markdown, LaTeX and CSV tables",
    "data": "list, fetch, audit, split or cut datasets",
}


@contextmanager
def plain_errors() -> Iterator[None]:
    """End with a message and an exit code where a traceback would tell the user nothing."""
    try:
        yield
    except BrokenPipeError:  # as under `| head`
        sys.exit(141)
    except (UserError, OSError) as error:
        sys.exit(printable(f"Error: {error}"))
    except KeyboardInterrupt:
        sys.exit(130)


@contextmanager
def starting_up() -> Iterator[None]:
    """For the step that imports torch. Its objects last, and searching them for garbage takes a quarter of the time."""
    if "torch" in sys.modules:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def main(argv: Sequence[str] | None = None) -> None:
    argv = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="kgf",
        description="Link prediction on n-ary knowledge graphs.",
        epilog="commands:\n" + "\n".join(f"  {name:<10}{summary}" for name, summary in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=__version__)
    parser.add_argument("command", help="one of the commands below; kgf COMMAND --help says more")
    command = parser.parse_args(argv[:1] or ["--help"]).command
    with plain_errors():
        if command not in COMMANDS:
            raise unknown("command", command, COMMANDS)
        importlib.import_module(f"{__name__}.{command}").main(argv[1:])
