"""Writing a dataset as a folder that reads back as the same dataset."""

import csv
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from kgframework.data.named import NamedFact, Signature, decode, from_statement, from_tuple
from kgframework.errors import UserError
from kgframework.facts import Dataset
from kgframework.files import replacing


def write_folder(dataset: Dataset, folder: Path) -> str:
    """Returns the format of the files: the first of tuples, statements and json that keeps every role."""
    if folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty. Choose a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    parts = {"valid": dataset.valid.facts, "test": dataset.test.facts}
    if dataset.inductive:
        parts |= {"valid_support": dataset.valid.graph.facts, "test_support": dataset.test.graph.facts}
    parts["train"] = dataset.train.facts  # last, so that a folder left unfinished cannot be trained on
    signatures = {signature for signature, _ in decode(dataset.known, dataset.vocabulary)}
    format = next((f for f in ("tuples", "statements") if all(_keeps(f, s) for s in signatures)), "json")
    for part, facts in parts.items():
        _write(folder / f"{part}.{'jsonl' if format == 'json' else 'txt'}", decode(facts, dataset.vocabulary), format)
    return format


def _cells(format: str, signature: Signature, entities: Sequence[str]) -> list[str]:
    if format == "tuples":
        return [signature.relation, *entities]
    keys = signature.relation, *signature.roles[2:]
    return [entities[0], *(cell for pair in zip(keys, entities[1:], strict=True) for cell in pair)]


def _keeps(format: str, signature: Signature) -> bool:
    build = from_tuple if format == "tuples" else from_statement
    with suppress(ValueError):
        return build(_cells(format, signature, signature.roles))[0] == signature
    return False


def _write(path: Path, facts: Iterable[NamedFact], format: str) -> None:
    with replacing(path) as file:
        if format != "json":
            csv.writer(file, delimiter="\t", lineterminator="\n").writerows(_cells(format, *fact) for fact in facts)
            return
        for signature, entities in facts:
            record: dict[str, list[str]] = {}
            for role, entity in zip(signature.roles, entities, strict=True):
                record.setdefault(role, []).append(entity)
            values = {role: names[0] if len(names) == 1 else names for role, names in record.items()}
            print(json.dumps(values, ensure_ascii=False), file=file)
