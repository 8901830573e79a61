"""Mistakes that the user can put right: shown as a message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

NO_TRAIN_FACTS = "This dataset has no train facts, so nothing can be fitted. Use model=witness recipe=pretrained."


class UserError(Exception):
    """A fault in the user's input, settings or surroundings. Its text names the cause and the way on."""


def unknown(what: str, name: str, options: Iterable[str]) -> UserError:
    """The error for a name that is not among `options`, with the nearest ones that are.

    >>> unknown("model", "hysea_e", ["hysae_e", "ram"])
    UserError("Unknown model 'hysea_e'. Did you mean 'hysae_e'?")
    """
    by_folded = {option.casefold(): option for option in options}
    nearest = [by_folded[match] for match in get_close_matches(name.casefold(), by_folded, n=3)]
    if nearest:
        hint = f" Did you mean {' or '.join(map(repr, nearest))}?"
    elif 0 < len(by_folded) <= 50:
        hint = f" Choose from: {', '.join(sorted(by_folded.values()))}."
    else:
        hint = ""
    return UserError(f"Unknown {what} {name!r}.{hint}")
