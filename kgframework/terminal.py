"""Users' text and progress bars on a terminal."""

import re
from collections.abc import Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")

# Control characters but the line break, and the marks that reorder the text after them.
_ACTIVE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    r"""`text` with the characters that a terminal would act on spelled out.

    >>> print(printable("Zoë \x1b[2J"))
    Zoë \x1b[2J
    """
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text)


def progress(steps: Sequence[T], what: str) -> Iterable[T]:
    """`steps`, with a bar on a terminal once they have taken two seconds."""
    if len(steps) < 2:
        return steps
    from tqdm import tqdm

    return tqdm(steps, what, delay=2, leave=False, disable=None)
