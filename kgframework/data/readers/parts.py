"""The files of a folder, whose names say which split each holds."""

import re
from pathlib import Path

from kgframework.data.readers.sources import RDF_SUFFIXES
from kgframework.errors import UserError

SUFFIXES = ("", ".txt", ".tsv", ".tab", ".csv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx", *RDF_SUFFIXES)

# What a file holds, by its name. MaKEr's three files of test queries are read in this order.
_PARTS = {
    "train": "train(ing)?",
    "valid": "(valid|validation|val|dev)(_query)?",
    "test": "test(ing|_query)?",
    "test_query_uent": "test_query_uent",
    "test_query_urel": "test_query_urel",
    "test_query_uboth": "test_query_uboth",
    "support": "support",
    "aux": "aux",
    "msg": "msg",
    "valid_support": "(valid|validation|val|dev)_support",
    "test_support": "test_support",
}
SHARED_SUPPORTS = ("support", "aux", "msg")


def find_parts(folder: Path) -> dict[str, Path]:
    """The folder's files of facts, by the part that each holds."""
    plain = {path: Path(path.name.lower().removesuffix(".gz")) for path in sorted(folder.iterdir()) if path.is_file()}
    files = [path for path, name in plain.items() if name.suffix in SUFFIXES]
    parts = {}
    for part, pattern in _PARTS.items():
        found = [path for path in files if re.fullmatch(f"(n-ary_)?{pattern}(2id)?", plain[path].stem)]
        if len(found) > 1:
            raise UserError(f"{folder} has two {part} files, {found[0].name} and {found[1].name}. Keep one.")
        if found:
            parts[part] = found[0]
    if not parts:
        holds = ", ".join(path.name for path in files[:10]) or "no text files"
        raise UserError(f"{folder} has no train file, such as train.txt. It holds {holds}. To read one file, name it.")
    shared = [parts[part].name for part in SHARED_SUPPORTS if part in parts]
    if len(shared) > 1:
        raise UserError(f"{folder} has two support files, {shared[0]} and {shared[1]}. Keep one.")
    if "valid_support" in parts and not shared and "test_support" not in parts:
        raise UserError(f"{folder} has {parts['valid_support'].name}, but no test_support file.")
    return parts
