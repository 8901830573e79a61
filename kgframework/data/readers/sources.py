"""Step 1: a library turns bytes, or a data frame, into rows. Each library is imported only for its own format."""

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import charset_normalizer

from kgframework.data.readers.linked import is_wikidata, rdf_rows, wikidata_rows
from kgframework.data.readers.rows import Rows
from kgframework.errors import UserError

MAX_BYTES = 4 * 2**30
MAX_PACKING, ANY_PACKING = 100, 32 * 2**20  # a file may unpack to 100 times its size, or to 32 MiB
MAX_CELLS = 200_000_000  # of a sheet or a Parquet file, whose sizes say little
MAX_CELL = 1_000_000  # characters
MAX_DEPTH = 20  # of nested JSON
RDF_SUFFIXES = (".nt", ".ttl", ".nq", ".trig")

_RDF = re.compile(r"(\s*#.*\n)*\s*(@prefix |@base |(PREFIX \S*:|BASE) *<|(<\S+>|_:\S+)\s+<\S+>\s.*\.\s*\n)")
_JSON = re.compile(r'\s*((\[\s*)?\{\s*"|\[\s*\[\s*["\d])')


def read_rows(source: Any, format: str | None = None) -> Rows:
    """The rows of a file or a data frame, as they are spelled there."""
    if not isinstance(source, str | PathLike):
        return _frame_rows(source, "The data frame")
    path = Path(source).expanduser()
    content, name = read_bytes(path), str(path)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if content.startswith(b"PAR1") and content.endswith(b"PAR1"):
        return _parquet_rows(content, name)
    if content.startswith(b"PK\x03\x04"):
        return _sheet_rows(content, name)
    text = as_text(content, name)
    start = text.read(2**16)
    text.seek(0)
    if start.startswith(("<?xml", "<rdf:RDF")):
        raise UserError(f"{name} is XML, which is not read. Save RDF as Turtle or N-Triples.")
    try:
        if format == "rdf" or suffix in RDF_SUFFIXES or (format is None and _RDF.match(start)):
            rows = rdf_rows(text.read(), name, quads=suffix == ".nq")
        elif format in ("json", "wikidata") or suffix in (".json", ".jsonl") or _JSON.match(start):
            rows = _json_rows(text.read(), name, format)
        else:
            rows = _delimited_rows(text, start, name, padded=b' "' in content or b' \0"' in content)
    except UnicodeDecodeError:
        raise UserError(f"{name} mixes encodings. Save it as UTF-8.") from None
    guessed = [f"{name} is not UTF-8, and was read as Windows-1252."] if text.encoding == "cp1252" else []
    return replace(rows, notes=(*guessed, *rows.notes))


def read_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    _check_size(path, path.stat().st_size)
    content = path.read_bytes()
    if not content.startswith(b"\x1f\x8b"):
        return content
    try:
        unpacked = gzip.GzipFile(fileobj=io.BytesIO(content)).read(_most_unpacked(content) + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path} is a damaged gzip file: {error}.") from None
    _check_size(path, len(unpacked), content)
    return unpacked


def _most_unpacked(packed: bytes) -> int:
    return min(MAX_BYTES, max(ANY_PACKING, MAX_PACKING * len(packed)))


def _check_size(name: object, size: int, packed: bytes | None = None) -> None:
    if size > MAX_BYTES:
        raise UserError(f"{name} holds more than {MAX_BYTES // 2**30} GiB, which is the limit for one file.")
    if packed and size > _most_unpacked(packed):
        raise UserError(f"{name} unpacks to over {MAX_PACKING} times its size, which is the limit. Save it unpacked.")


def _check_cells(name: str, cells: int) -> None:
    if cells > MAX_CELLS:
        raise UserError(f"{name} spans more than {MAX_CELLS:,} cells, which is the limit for one file.")


def as_text(content: bytes, name: str) -> io.TextIOWrapper:
    encodings = ["utf_8", "utf_16", "cp1252"]  # the first that fits is taken
    fits = charset_normalizer.from_bytes(content, cp_isolation=encodings, threshold=100, preemptive_behaviour=False)
    encoding = next((one for one in encodings if any(one in fit.could_be_from_charset for fit in fits)), None)
    if encoding is None or (encoding != "utf_16" and content.count(0, 0, 1000) > 20):
        raise UserError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252, nor gzip, xlsx or Parquet.")
    return io.TextIOWrapper(io.BytesIO(content), encoding.replace("utf_8", "utf_8_sig"))


def _delimited_rows(text: io.TextIOWrapper, start: str, name: str, padded: bool) -> Rows:
    """Spaces in front of a cell are kept, unless they may stand before its quotes (`padded`) or part the cells."""
    stated = re.match(r'"?sep=(.)"?[,;\t]*\n', start)  # Excel's first line, which it does not show as a row
    separator = stated[1] if stated else _separator(start, name)
    csv.field_size_limit(max(MAX_CELL, csv.field_size_limit()))
    padded |= separator == " "
    reader = csv.reader(islice(text, bool(stated), None), delimiter=separator, skipinitialspace=padded, strict=True)
    try:
        return Rows.of(reader, name=name, separator=separator)
    except csv.Error as error:
        if separator != "\t" or "limit" in str(error):
            form = f"A quoted name must end with its cell, and a cell holds {MAX_CELL:,} characters at most"
            raise UserError(f"{name}, line {reader.line_num + bool(stated)}: {error}. {form}.") from None
    # Between tabs nothing needs quoting, so a name such as `"1903"^^year` keeps its quotes.
    text.seek(0)
    plain = csv.reader(islice(text, bool(stated), None), delimiter="\t", quoting=csv.QUOTE_NONE)
    rows = Rows.of(plain, name=name, separator=separator)
    quoted = map(re.compile(r'\s*"((?:[^"]|"")+)"\s*').fullmatch, rows.words)
    words = [match[1].replace('""', '"') if match else word for word, match in zip(rows.words, quoted, strict=True)]
    return replace(rows, words=words)


def _separator(start: str, name: str) -> str:
    """The mark that parts the most lines into cells."""
    lines = [line for line in re.sub(r'"[^"\t]*"', "x", start).split("\n")[:200] if line.strip()]
    held = {mark: sum(mark in line for line in lines) for mark in "\t,;|"}
    if not any(re.search(r"\D,|,\D", line) for line in lines) and max(held[";"], held["|"]) >= held[","]:
        held[","] = 0  # decimal commas
    first, second = sorted(",;|", key=held.__getitem__, reverse=True)[:2]
    if 2 * max(held.values()) < sum(" " in line.strip() for line in lines):
        return " "
    if 2 * held["\t"] >= held[first]:  # names hold commas far more often than tabs
        return "\t"
    if held[first] == held[second]:
        raise UserError(f"{name} has both {first} and {second} on its lines. Name its separator on a first line: sep=;")
    return first


def _sheet_rows(content: bytes, name: str) -> Rows:
    import fastexcel

    try:
        archive = ZipFile(io.BytesIO(content))
        _check_size(name, sum(part.file_size for part in archive.infolist()), content)
        for xml in (archive.read(part) for part in archive.namelist() if "worksheets/" in part):
            # A sheet is held as one rectangle, however few of its cells are filled.
            height = max(map(int, re.findall(rb'row r="(\d+)', xml)), default=0)
            letters = max({*re.findall(rb'c r="([A-Z]+)', xml), b"A"}, key=lambda word: (len(word), word))
            _check_cells(name, height * sum(26**at * (letter - 64) for at, letter in enumerate(letters[::-1])))
        book = fastexcel.read_excel(content)
        sheets = [book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string") for title in book.sheet_names]
    except (BadZipFile, fastexcel.FastExcelError) as error:
        raise UserError(f"{name} is not a sound xlsx workbook ({str(error).splitlines()[0]}).") from None
    sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    notes = (f"Of the {len(sheets)} sheets, the largest was read: {sheet.name!r}.",) if len(sheets) > 1 else ()
    return Rows.of(sheet.to_polars().fill_null("").iter_rows(), name=name, notes=notes)


def _parquet_rows(content: bytes, name: str) -> Rows:
    import polars

    try:
        scan = polars.scan_parquet(io.BytesIO(content))
        _check_cells(name, scan.select(polars.len()).collect().item() * len(scan.collect_schema()))
        return _frame_rows(scan.collect(), name)
    except polars.exceptions.PolarsError as error:
        raise UserError(f"{name} is not a sound Parquet file ({error}).") from None


def _frame_rows(native: Any, name: str) -> Rows:
    import narwhals

    if any(getattr(getattr(native, "index", None), "names", ())):  # an index of pandas with a name is a column
        native = native.reset_index()
    try:
        frame = narwhals.from_native(native, eager_only=True)
    except (TypeError, ValueError) as error:
        raise UserError(f"Expected a file, a folder or a data frame: {error}") from None
    if any(dtype.is_nested() or dtype == narwhals.Object for dtype in frame.schema.values()):
        return replace(_record_rows(frame.iter_rows(named=True), name), format=None)

    def texts(part: Any) -> Iterable[tuple[str, ...]]:
        columns = (column.to_list() for column in part.iter_columns())
        return zip(*([cell if type(cell) is str else _text(cell) for cell in cells] for cells in columns), strict=True)

    body = chain.from_iterable(texts(frame[start : start + 2**14]) for start in range(0, len(frame), 2**14))
    if all(re.fullmatch(r"(column_)?\d+", str(column)) for column in frame.columns):  # a frame that has no header
        return Rows.of(body, name=name)
    return Rows.of(chain([list(map(str, frame.columns))], body), name=name, headed=True)


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return json.dumps(value)
    text = str(value)
    return "" if text in ("None", "nan", "NaT", "<NA>") else text.removesuffix(".0")


def _json_rows(text: str, name: str, format: str | None) -> Rows:
    """Values one after another, or in one list. Numbers keep their spelling."""
    decoder = json.JSONDecoder(object_pairs_hook=_object, parse_int=str, parse_float=str, parse_constant=lambda _: None)
    values, position, gap = [], 0, re.compile(r"[^\s,]")
    try:
        while start := gap.search(text, position):
            value, position = decoder.raw_decode(text, start.start())
            values.append(value)
    except json.JSONDecodeError as error:
        near = text[max(0, error.pos - 20) : error.pos + 20]
        raise UserError(f"{name}, line {error.lineno}: this is not JSON ({error.msg}, at {near!r}).") from None
    except RecursionError:
        raise UserError(f"{name} is nested more than {MAX_DEPTH} deep, which is the limit.") from None
    only, held = values[0] if len(values) == 1 else None, []
    if isinstance(only, dict) and not is_wikidata(only):  # as in {"count": 2, "items": [{...}, {...}]}
        held = [key for key, value in only.items() if isinstance(value, list) and value and isinstance(value[0], dict)]
        if len(held) > 1:
            raise UserError(f"{name} has lists under the keys {', '.join(held)}. Save the list of facts alone.")
        only = only[held[0]] if held else None
    values = only if isinstance(only, list) and all(map(_is_nested, only[:1])) else values
    if format == "wikidata" or any(map(is_wikidata, values[:1])):
        return wikidata_rows(values, name)
    if values and all(isinstance(value, list) and not any(map(_is_nested, value)) for value in values):
        return Rows.of(([cell if type(cell) is str else _text(cell) for cell in row] for row in values), name=name)
    return replace(
        _record_rows(values, name), notes=tuple(f"The facts are those under the key {key!r}." for key in held)
    )


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A key that comes twice keeps both its values."""
    record: dict[str, Any] = {}
    for key, value in pairs:
        record[key] = [record[key], value] if key in record else value
    return record


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict | list | tuple | set) or getattr(value, "ndim", 0) > 0


def _record_rows(records: Iterable[Any], name: str) -> Rows:
    """The keys are the header. A nested key is spelled `outer.inner`, and a list fills its column several times."""

    def flattened(key: str, value: Any, depth: int) -> Iterator[tuple[str, str]]:
        if depth > MAX_DEPTH:
            raise UserError(
                f"{name}: the key {key.split('.')[0]!r} is nested over {MAX_DEPTH} deep, which is the limit."
            )
        if type(value) is str or not _is_nested(value):
            yield key, value if type(value) is str else _text(value)
        elif isinstance(value, Mapping):
            for inner, part in value.items():
                yield from flattened(f"{key}.{inner}" if key else str(inner), part, depth + 1)
        else:
            for part in value:
                yield from flattened(key, part, depth + 1)

    pairs = []
    for number, record in enumerate(records, 1):
        if not isinstance(record, Mapping):
            raise UserError(f"{name}, row {number}: expected an object from role to value.")
        pairs.append([pair for pair in flattened("", record, 0) if pair[1]])
    if all(("N", str(len(record) - 1)) in record for record in pairs):  # WikiPeople states each fact's arity
        pairs = [[pair for pair in record if pair[0] != "N"] for record in pairs]
    header = list(dict.fromkeys(key or "value" for record in pairs for key, _ in record))
    keys = Rows.of(chain([header], ([key or "value" for key, _ in record] for record in pairs)), 0)
    rows = Rows.of(chain([header], ([value for _, value in record] for record in pairs)), 0, name=name)
    return replace(rows, column=keys.word - 1, format="json", headed=True)
