"""`model.pt`: weights, names, settings and facts in one file. docs/formats.md gives its layout."""

import json
import pickle
import pickletools
import re
import zipfile
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from kgframework.data.named import MAX_ARITY
from kgframework.errors import UserError
from kgframework.facts import QUALIFIER, UNSEEN, Dataset, EmbeddingIds, Facts, Graph, Schema, Split
from kgframework.files import replacing
from kgframework.graph import KnowledgeGraph
from kgframework.inference.migrations import migrate_model_file
from kgframework.inference.probabilities import Calibration
from kgframework.inference.rebuild import describe, rebuild
from kgframework.models.base import Model
from kgframework.names import Names, Vocabulary
from kgframework.reading import Reading
from kgframework.runs import check_format, read_result

FORMAT = 2  # of model.pt

# All that `save` makes a file import. torch's `weights_only` allows more, some of which allocates any size it is told.
_IMPORTS = re.compile(r"collections OrderedDict|torch\._utils _rebuild_tensor_v2|torch \w+Storage")


@dataclass(frozen=True, eq=False)
class Saved:
    model: Model
    graph: KnowledgeGraph | Dataset  # the dataset, if the model reads the graph of its run
    dataset: Dataset | None
    settings: dict[str, Any]
    calibration: Calibration | None


def save(
    path: Path,
    model: Model,
    dataset: Dataset | None,
    settings: dict[str, Any],
    graph: KnowledgeGraph | None = None,
    calibration: Calibration | None = None,
) -> None:
    """Give `graph` if there is no dataset, or if the model reads other facts. Its names extend the dataset's."""
    source = graph or dataset
    assert source
    vocabulary = source.vocabulary
    names = [vocabulary.entities[:], vocabulary.relations[:], vocabulary.roles[:], vocabulary.labels]
    content = {
        "format": FORMAT,
        "settings": json.loads(json.dumps(settings | {"model": describe(model, settings.get("model"))}, default=str)),
        "weights": {name: weight.cpu() for name, weight in model.state_dict().items()},
        "names": json.dumps(names, ensure_ascii=False, separators=(",", ":")),  # one string unpickles in one step
        "reading": json.dumps(asdict(vocabulary.reading)),
        "relation_labels": json.dumps(vocabulary.relation_labels),
        "values": None if vocabulary.values is None else vocabulary.values.to("cpu", copy=True),
        "sizes": [model.schema.entities, model.schema.relations, model.schema.roles],
    }
    if calibration:
        content["calibration"] = list(calibration)
    if graph:
        content["graph"] = _packed(graph.facts)
    if dataset:
        own = dataset.vocabulary
        content |= {
            "dataset_names": [len(own.entities), len(own.relations), len(own.roles)],
            "train": _packed(dataset.train.facts),
            "valid": _packed_split(dataset.valid),
            "test": _packed_split(dataset.test),
            "checksum": dataset.checksum,
            "notes": list(dataset.notes),
            "refit": dataset.refit,
        }
    else:
        content |= {"arities": list(model.schema.arities), "inductive": model.schema.inductive}
    with replacing(path, binary=True) as file:
        torch.save(content, file)


def read(run: str | Path, trust: str | None = None) -> Saved:
    """Open a run folder or its model.pt, on the CPU. `trust` names a class from outside that may be imported."""
    path = model_file(run)
    content = _content(path)
    try:
        content = migrate_model_file(content) if content["format"] == 1 else content
        vocabulary, settings = _vocabulary(content), content["settings"]
        dataset = _dataset(content, vocabulary) if "train" in content else None
        graph: KnowledgeGraph | Dataset | None = dataset
        if graph is None or "graph" in content:
            sizes = map(len, (vocabulary.entities, vocabulary.relations, vocabulary.roles))
            graph = KnowledgeGraph(vocabulary, _facts(content["graph"], *sizes))
        schema = dataset.schema if dataset else _schema(content)
        calibration = Calibration(*map(float, content["calibration"])) if "calibration" in content else None
        model = rebuild(settings["model"], schema, content["weights"], trust, path.stat().st_size)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
        raise UserError(f"{path} is not a sound model of format {content['format']}: {error!r}.") from None
    return Saved(model, graph, dataset, settings, calibration)


def model_file(run: str | Path) -> Path:
    """The model.pt that `run`, a folder or the file itself, stands for."""
    run = Path(run).expanduser()
    if run.is_file():
        return run
    if not run.is_dir():
        raise UserError(f"There is no run folder or model file {run}, nor a file of facts by that name.")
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


def _vocabulary(content: dict[str, Any]) -> Vocabulary:
    *names, labels = json.loads(content["names"])
    entities, relations, roles = (Names(map(str, sort)) for sort in names)
    if (values := content["values"]) is not None:
        values = _column(values, len(entities)).to(torch.float64, copy=True)
    labels, of_relations = (
        {name: str(label) for name, label in some.items()} for some in (labels, json.loads(content["relation_labels"]))
    )
    return Vocabulary(
        entities, relations, roles, labels, values, of_relations, Reading.of(**json.loads(content["reading"]))
    )


def _schema(content: dict[str, Any]) -> Schema:
    (entities, relations, roles), arities = map(int, content["sizes"]), tuple(map(int, content["arities"]))
    if not all(0 < arity <= MAX_ARITY for arity in arities):
        raise ValueError("an arity is out of range")
    return Schema(entities, relations, roles, arities, bool(content["inductive"]))


def _dataset(content: dict[str, Any], vocabulary: Vocabulary) -> Dataset:
    """The dataset, whose names are the first of `vocabulary`."""
    seen, sizes, values = content["sizes"], content["dataset_names"], vocabulary.values
    sorts = list(zip((vocabulary.entities, vocabulary.relations, vocabulary.roles), sizes, strict=True))
    if not all(0 <= trained <= size <= len(names) for trained, (names, size) in zip(seen, sorts, strict=True)):
        raise ValueError("the sizes do not fit the names")

    def graph(facts: dict[str, Tensor], counts: list[int], rows: EmbeddingIds | None = None) -> Graph:
        entities, relations, roles = counts
        own_values = None if values is None else values[:entities]
        return Graph(_facts(facts, *counts), entities, relations, roles, rows, own_values, vocabulary.is_table)

    train = graph(content["train"], seen)

    def split(packed: dict[str, Any]) -> Split:
        read = train
        if "support" in packed:
            columns = zip(fields(EmbeddingIds), seen, sizes, strict=True)
            rows = EmbeddingIds(*(_ids(packed["rows"][sort.name], UNSEEN, end, size) for sort, end, size in columns))
            read = graph(packed["support"], sizes, rows)
        candidates = _ids(packed["candidates"], 0, 2, sizes[0]).bool() if "candidates" in packed else None
        return Split(read, _facts(packed["facts"], *sizes), candidates)

    entities, relations, roles = (names if size == len(names) else Names(names[:size]) for names, size in sorts)
    own_values = None if values is None else values[: sizes[0]]
    vocabulary = replace(vocabulary, entities=entities, relations=relations, roles=roles, values=own_values)
    splits = split(content["valid"]), split(content["test"])
    return Dataset(
        vocabulary, train, *splits, content["checksum"], tuple(content["notes"]), refit=bool(content.get("refit"))
    )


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
    stored = _column(stored, length)
    if length and not start <= int(stored.min()) <= int(stored.max()) < end:
        raise ValueError("an id is out of range")
    return stored.to(torch.int64, copy=True)


def _column(stored: Tensor, length: int) -> Tensor:
    if stored.shape != (length,) or not stored.is_contiguous():  # a strided view can claim any length
        raise ValueError("a column has the wrong length")
    return stored
