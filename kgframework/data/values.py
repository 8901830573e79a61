"""Numbers and dates: from a word to its value, and back from an estimate. A date is a year with a fraction."""

import calendar
import math
import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from kgframework.names import Vocabulary
from kgframework.reading import Reading

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_TIME = r"(?:[T ]\d\d?:\d\d(?::\d\d(?:\.\d+)?)? ?(?:Z|UTC|[+-]\d\d:?\d\d)?)?"
_POINT = re.compile(r"[-+−]?(?:(?:0|[1-9]\d{0,14}|[1-9]\d{0,2}(?:[, \xa0\u202f]\d{3}){1,4})(?:\.\d+)?|\.\d+)")
_UNITS = "%$€£¥ \xa0"
_SWAPPED = str.maketrans(",.", ".,")
_SPELLINGS = {
    "code": r"0\d+",
    "whole": r"(?:0|[1-9]\d{0,14})(?:\.0+)?",
    "number": rf"{_POINT.pattern}|[-+−]?(?:0|[1-9]\d*|[1-9]\d{{0,2}}(?:[. \xa0\u202f]\d{{3}})+),\d+"
    r"|[1-9]\d{0,2}(?:\.\d{3}){2,4}|[-+]?\d(?:\.\d+e[-+]?|e[-+])\d\d?",
    "amount": r"[$€£¥] ?-?\d[\d.,]*|-?\d[\d.,]*[ \xa0]?[%$€£¥]",
    "month": r"\d{4}-(?:0[1-9]|1[0-2])",
    "date": rf"\d{{4}}(?:-\d\d?-|/\d\d?/|\.\d\d\.)\d\d?{_TIME}",
    "named_month": rf"(?:\d\d?\.?[ -]{_MONTH}[ -]|{_MONTH} \d\d?,? )\d{{4}}{_TIME}",
    "year_last": rf"\d\d?(?:-\d\d?-|/\d\d?/|\.\d\d?\.)\d{{4}}{_TIME}",
    "literal": r'"[-+]?[\d.]+[-\d:.TZe+]*"\^\^\S+|[-+^]\d+-\d\d-\d\d(?:T\S*)?',  # RDF's, Wikidata's and KGTK's
}
_SPELLING = re.compile("|".join(f"(?P<{name}>{form})" for name, form in _SPELLINGS.items()), re.IGNORECASE | re.ASCII)
_PLAIN = Reading()


class Value(NamedTuple):
    """Two words are one value if they agree in number and unit."""

    number: float
    unit: str  # "" for a plain number; "date", "month", %, a currency, or the type of a literal
    name: str  # the tidy spelling


def spelling(word: str) -> str | None:
    """Which of the spellings of a value, or of a code such as 007, the word has."""
    match = _SPELLING.fullmatch(word)
    return match.lastgroup if match else None


def value_of(word: str, reading: Reading = _PLAIN) -> Value | None:
    """The number or date that a word spells, if any.

    >>> value_of("1903.0"), value_of("2 July 1903").name, value_of("007")
    (Value(number=1903.0, unit='', name='1903'), '1903-07-02', None)
    """
    try:
        match spelling(word):
            case "whole" | "number":
                swapped = word.translate(_SWAPPED)
                with_comma = _POINT.fullmatch(swapped) and (reading.decimal_comma or not _POINT.fullmatch(word))
                name = re.sub(r"[, \xa0\u202f]|\.0+$", "", swapped if with_comma else word).replace("−", "-") or "0"
                return Value(float(name), "", repr(float(name)).removesuffix(".0") if "e" in name.lower() else name)
            case "amount":
                plain = value_of(digits := word.strip(_UNITS), reading)
                return plain and Value(plain.number, word.replace(digits, "").strip(), word.replace(digits, plain.name))
            case "month":
                return Value(_years(int(word[:4]), int(word[5:]), 1), "month", word)
            case "date" | "named_month" | "year_last" as form:
                return _date(word, form, reading.day_first)
            case "literal":
                text, _, unit = word.lstrip('"^').partition('"^^')
                if date := re.match(r"([-+]?\d+)-(\d\d)(?:-(\d\d))?", text):
                    year, month, day = (int(part or 0) for part in date.groups())
                    return Value(_years(year, month or 1, day or 1), word, word)
                return Value(float(text), unit, word) if math.isfinite(float(text)) else None
    except (ValueError, OverflowError):  # such as the 30th of February
        return None
    return None


def _date(word: str, form: str, day_first: bool | None) -> Value | None:
    text, time = re.split(r"(?=[Tt ]\d\d?:)|$", word, maxsplit=1)
    parts = list(map(int, re.findall(r"\d+", text)))
    if form == "named_month":
        parts = [parts[1], next(n for n, month in enumerate(_MONTHS, 1) if month in text.lower()), parts[0]]
    elif form == "year_last":
        first, second, year = parts
        if "." in text or max(first, second) > 12 or first == second:
            day_first = second <= 12
        if day_first is None:
            return None
        parts = [year, second, first] if day_first else [year, first, second]
    clock = re.sub(r"^(?=\d:)", "0", time[1:].upper().replace("UTC", "Z").replace(" ", "")) or "00:00"
    moment = datetime.fromisoformat("{:04}-{:02}-{:02}T".format(*parts) + clock)
    moment = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    day = moment.day + (moment - datetime(moment.year, moment.month, moment.day)) / timedelta(1)
    return Value(_years(moment.year, moment.month, day), "date", moment.isoformat().removesuffix("T00:00:00"))


def _years(year: int, month: int, day: float) -> float:
    leap = calendar.isleap(year)
    before = datetime(2000 if leap else 2001, month, 1).timetuple().tm_yday - 1
    return year + (before + day - 1) / (365 + leap)


def conventions(words: Iterable[str], reading: Reading) -> Reading:
    """The reading with the decimal mark, and the order of day and month, that these words show."""
    commas, orders = 0, set()
    for word in (word.strip(_UNITS) for word in words):
        if date := re.match(r"(\d\d?)[-/](\d\d?)[-/]", word):
            orders |= {place == 1 for place in (1, 2) if int(date[place]) > 12}
        elif "," in word or "." in word:
            commas += bool(_POINT.fullmatch(word.translate(_SWAPPED))) - bool(_POINT.fullmatch(word))
    day_first = orders.pop() if len(orders) == 1 else reading.day_first
    return replace(reading, decimal_comma=commas > 0 if commas else reading.decimal_comma, day_first=day_first)


def written_like(number: float, name: str) -> str:
    """An estimate in the style of the value `name`: a date as a date, and a number with as many decimals.

    >>> written_like(1903.5, "1911-12-10"), written_like(1903.6, "1911"), written_like(2 / 3, '"7.25"^^<km2>')
    ('1903-07-02', '1904', '"0.67"^^<km2>')
    """
    text, mark, unit = name.lstrip('"^').partition('"^^')
    if date := re.match(r"[-+]?\d+-\d\d(-\d\d)?", text):
        year, leap = math.floor(number), calendar.isleap(math.floor(number))
        day = datetime(2000 if leap else 2001, 1, 1) + timedelta(min((number - year) * (365 + leap) + 1e-6, 364 + leap))
        written = f"{year:04}-{day:%m-%d}" if date[1] else f"{year:04}-{day:%m}"
    elif (digits := text.strip(_UNITS)) != text:
        written = text.replace(digits, written_like(number, digits))
    else:
        written = f"{number:.4g}" if "e" in text.lower() else f"{number:.{len(text.partition('.')[2])}f}"
    return f'"{written}{mark}{unit}' if mark else written


def name_of(value: Value, vocabulary: Vocabulary) -> str | None:
    """The name under which the vocabulary holds this value."""
    same = [] if vocabulary.values is None else (vocabulary.values == value.number).nonzero().squeeze(1).tolist()
    names = (vocabulary.entities[entity] for entity in same)
    return next((name for name in names if (known := value_of(name)) and known.unit == value.unit), None)
