"""`model.pt`: weights, names, settings and the dataset's facts in one file. docs/formats.md gives its layout."""

import json
import pickle
import pickletools
import re
import zipfile
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from kgframework.data.named import MAX_ARITY
from kgframework.errors import UserError
from kgframework.facts import QUALIFIER, UNSEEN, Dataset, EmbeddingIds, Facts, Graph, Split
from kgframework.files import replacing
from kgframework.inference.migrations import migrate_settings
from kgframework.inference.rebuild import rebuild
from kgframework.models.base import Model
from kgframework.names import Names, Vocabulary
from kgframework.runs import check_format, read_result

FORMAT = 1  # of model.pt

# All that `save` makes a file import. torch's `weights_only` allows more, some of which allocates any size it is told.
_IMPORTS = re.compile(r"collections OrderedDict|torch\._utils _rebuild_tensor_v2|torch \w+Storage")


@dataclass(frozen=True, eq=False)
class Saved:
    model: Model
    dataset: Dataset
    settings: dict[str, Any]


def save(path: Path, model: Model, dataset: Dataset, settings: dict[str, Any]) -> None:
    vocabulary = dataset.vocabulary
    names = [vocabulary.entities[:], vocabulary.relations[:], vocabulary.roles[:], vocabulary.labels]
    content = {
        "format": FORMAT,
        "settings": json.loads(json.dumps(settings, default=str)),
        "weights": {name: weight.cpu() for name, weight in model.state_dict().items()},
        "names": json.dumps(names, ensure_ascii=False, separators=(",", ":")),  # one string unpickles in one step
        "sizes": [dataset.train.entities, dataset.train.relations, dataset.train.roles],
        "train": _packed(dataset.train.facts),
        "valid": _packed_split(dataset.valid),
        "test": _packed_split(dataset.test),
        "checksum": dataset.checksum,
        "notes": list(dataset.notes),
    }
    with replacing(path, binary=True) as file:
        torch.save(content, file)


def read(run: str | Path, trust: str | None = None) -> Saved:
    """Open a run folder or its model.pt, on the CPU. `trust` names a class from outside that may be imported."""
    path = model_file(run)
    content = _content(path)
    try:
        dataset, settings = _dataset(content), migrate_settings(content["settings"])
        model = rebuild(settings["model"], dataset.schema, content["weights"], trust, path.stat().st_size)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
        raise UserError(f"{path} is not a sound model of format {FORMAT}: {error!r}.") from None
    return Saved(model, dataset, settings)


def model_file(run: str | Path) -> Path:
    """The model.pt that `run`, a folder or the file itself, stands for."""
    run = Path(run).expanduser()
    if run.is_file():
        return run
    if not run.is_dir():
        raise UserError(f"There is no run folder or model file {run}.")
    read_result(run)  # refuses a folder of a newer format
    if (run / "model.pt").is_file():
        return run / "model.pt"
    if (run / "checkpoints").is_dir():
        raise UserError(f"The run in {run} has not finished. Give its training command again to go on with it.")
    inner = ", ".join(str(path.parent) for path in sorted(run.glob("*/model.pt"))[:5])
    raise UserError(f"{run} holds no model.pt." + (f" Name one of its runs, such as {inner}." if inner else ""))


def _content(path: Path) -> dict[str, Any]:
    foreign = UserError(f"{path} is not a kgframework model. Name a run folder, or the model.pt in it.")
    with path.open("rb") as file:
        if file.read(2) not in (b"PK", b""):
            raise foreign
    try:
        with zipfile.ZipFile(path) as archive:
            pickles = [name for name in archive.namelist() if name.lower().endswith("/data.pkl")]
            if len(pickles) != 1 or any(entry.compress_type != zipfile.ZIP_STORED for entry in archive.infolist()):
                raise foreign
            if archive.testzip():  # torch itself would load changed bytes as other weights
                raise zipfile.BadZipFile
            steps = pickletools.genops(archive.read(pickles[0]))
            if not all(_IMPORTS.fullmatch(str(name)) for step, name, _ in steps if step.name == "GLOBAL"):
                raise foreign
        content = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except (zipfile.BadZipFile, EOFError):
        raise UserError(f"{path} is cut off or damaged. Copy it again from its run folder.") from None
    except (pickle.UnpicklingError, RuntimeError, ValueError, LookupError, TypeError):
        raise foreign from None
    if not (isinstance(content, dict) and isinstance(content.get("format"), int)):
        raise foreign
    check_format(path, content["format"], FORMAT)
    return content


def _packed(ids: Facts | EmbeddingIds) -> dict[str, Tensor]:
    return {column.name: _narrowed(getattr(ids, column.name)) for column in fields(ids)}


def _narrowed(ids: Tensor) -> Tensor:
    fitting = (kind for kind in (torch.int8, torch.int16, torch.int32) if (ids <= torch.iinfo(kind).max).all())
    return ids.to("cpu", next(fitting))


def _packed_split(split: Split) -> dict[str, Any]:
    packed: dict[str, Any] = {"facts": _packed(split.facts)}
    if split.graph.rows is not None:
        packed |= {"support": _packed(split.graph.facts), "rows": _packed(split.graph.rows)}
    if split.candidates is not None:
        packed["candidates"] = split.candidates.cpu()
    return packed


def _dataset(content: dict[str, Any]) -> Dataset:
    *names, labels = json.loads(content["names"])
    entities, relations, roles = (Names(map(str, sort)) for sort in names)
    sizes, seen = (len(entities), len(relations), len(roles)), content["sizes"]
    if not all(0 < trained <= size for trained, size in zip(seen, sizes, strict=True)):
        raise ValueError("the sizes do not fit the names")
    train = Graph(_facts(content["train"], *seen), seen[0], seen[1], seen[2])

    def split(packed: dict[str, Any]) -> Split:
        graph = train
        if "support" in packed:
            columns = zip(fields(EmbeddingIds), seen, sizes, strict=True)
            rows = EmbeddingIds(*(_ids(packed["rows"][sort.name], UNSEEN, end, size) for sort, end, size in columns))
            graph = Graph(_facts(packed["support"], *sizes), *sizes, rows)
        candidates = _ids(packed["candidates"], 0, 2, sizes[0]).bool() if "candidates" in packed else None
        return Split(graph, _facts(packed["facts"], *sizes), candidates)

    vocabulary = Vocabulary(entities, relations, roles, {name: str(label) for name, label in labels.items()})
    splits = split(content["valid"]), split(content["test"])
    return Dataset(vocabulary, train, *splits, content["checksum"], tuple(content["notes"]))


def _facts(packed: dict[str, Tensor], entities: int, relations: int, roles: int) -> Facts:
    arity = _ids(packed["arity"], 1, MAX_ARITY + 1, len(packed["arity"]))
    slots = int(arity.sum())
    return Facts(
        relation=_ids(packed["relation"], 0, relations, len(arity)),
        arity=arity,
        role=_ids(packed["role"], 0, roles, slots),
        kind=_ids(packed["kind"], 0, QUALIFIER + 1, slots),
        entity=_ids(packed["entity"], 0, entities, slots),
    )


def _ids(stored: Tensor, start: int, end: int, length: int) -> Tensor:
    """`stored` as int64, if it has `length` values in `start .. end`."""
    if stored.shape != (length,) or not stored.is_contiguous():  # a strided view can claim any length
        raise ValueError("a column of ids has the wrong length")
    if length and not start <= int(stored.min()) <= int(stored.max()) < end:
        raise ValueError("an id is out of range")
    return stored.to(torch.int64, copy=True)
