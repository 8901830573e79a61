"""How a file of facts is read: the user's options, and all that was settled from the file itself."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from kgframework.errors import UserError, unknown

FORMATS = {
    "tuples": "a relation, then its entities",
    "triples": "head, relation, tail",
    "statements": "subject, relation, object, then pairs of qualifier and value",
    "json": 'objects from role to value, such as {"winner": "Curie", "year": 1903}',
    "table": "a header row of roles, then a fact on each row",
    "rdf": "N-Triples or Turtle",
    "wikidata": "Wikidata's entity JSON",
}
OPTIONS = {
    "format": f"one of {', '.join(FORMATS)}; by default it is recognised",
    "columns": "a name for each column in order: subject, relation, object, _ to leave it out, or a role",
    "ignore": "columns or keys to leave out, by name",
    "missing": "the words that mean an empty cell of a table; '' for none",
    "lists": "the character that parts several values in one cell",
}
LEFT_OUT = "_"  # in `columns`
TRIPLE = ("subject", "relation", "object")
ROW = "row"  # the one relation of a table's facts

Words = str | Iterable[Any] | None  # a list, or one string with commas


@dataclass(frozen=True)
class Reading:
    """A run stores this, and reads later files and typed words likewise. `asdict` gives JSON, and `of` reads it."""

    format: str | None = None
    columns: tuple[str, ...] = ()  # empty where the format says what each cell is
    ignore: tuple[str, ...] = ()
    missing: tuple[str, ...] | None = None  # None for the usual words
    lists: str | None = None

    stated: bool = False  # the user gave the columns, so none of them is carried along
    table: bool = False  # every column is a role, even one that is called subject, relation or object
    header: tuple[str, ...] = ()  # as it is spelled, a word for each of `columns`
    header_row: int = 0  # as a spreadsheet numbers it, or 0 for none
    carried: tuple[str, ...] = ()  # columns that are left out because they hardly ever repeat
    numbers: tuple[str, ...] = ()  # the roles whose numbers are values, not ids
    decimal_comma: bool = False
    day_first: bool | None = None  # in 01/02/2024; None if the file does not show it
    verbatim: bool = False  # every spelling is an entity of its own, as in the published benchmarks

    @property
    def by_place(self) -> bool:
        """Whether rows may be of any length, as tuples and statements are."""
        return not self.columns or self.format == "tuples"

    @classmethod
    def of(cls, **given: Any) -> Self:
        """From options as they are typed, or from a stored reading.

        >>> Reading.of(columns="subject, object", missing="").columns, Reading.of(missing="").missing
        (('subject', 'object'), ())
        """
        given = {key: value for key, value in given.items() if value is not None}
        for key in given.keys() - cls.__dataclass_fields__.keys():
            raise unknown("option", key, OPTIONS)
        for key in given.keys() & {"columns", "ignore", "missing", "header", "carried", "numbers"}:
            value = given[key]
            words = value if isinstance(value, Iterable) and not isinstance(value, str) else str(value).split(",")
            given[key] = tuple(str(word).strip() for word in words) if value != "" else ()
        if given.get("format", "table") not in FORMATS:
            raise unknown("format", str(given["format"]), FORMATS)
        if "" in given.get("columns", ()):
            raise UserError(f"Every one of the columns needs a name. Write {LEFT_OUT} for one that is left out.")
        given.setdefault("stated", bool(given.get("columns")))
        return cls(**given)
