"""A model's vectors with their names, and the files that they are exported to."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from torch import Tensor

from kgframework.errors import UserError
from kgframework.facts import Dataset, Schema
from kgframework.files import check_free, replacing, write_csv
from kgframework.graph import KnowledgeGraph
from kgframework.inference.results import frame
from kgframework.models.tables import Tables

if TYPE_CHECKING:
    from pandas import DataFrame

SORTS = {"entities": "entity", "relations": "relation", "roles": "role"}


class Vectors(NamedTuple):
    names: list[str]
    labels: list[str]  # display names, or the names again
    seen: Tensor  # [n] whether a training fact holds the name
    values: Tensor  # [n, d]

    def columns(self) -> dict[str, Any]:
        coordinates = {f"x{index}": column for index, column in enumerate(self.values.numpy().T)}
        return {"name": self.names, "label": self.labels, "seen": self.seen.tolist(), **coordinates}

    def to_frame(self) -> "DataFrame":
        return frame(self.columns())


def named_vectors(tables: Tables, graph: KnowledgeGraph, dataset: Dataset | None, schema: Schema) -> dict[str, Vectors]:
    """The vectors of the names that the graph's facts hold. Any other name's vector is untrained, and is left out."""
    vectors = {}
    for sort, column in SORTS.items():
        table, names = getattr(tables, column).detach().cpu().flatten(1), getattr(graph.vocabulary, sort)
        if table.shape[1]:
            ids = getattr(graph.facts, column).unique()
            seen = ids < getattr(schema, sort)
            if dataset:
                seen &= getattr(dataset.train.facts, column).bincount(minlength=len(names))[ids] > 0
            held = [names[index] for index in ids.tolist()]
            shown = graph.vocabulary.labels if sort == "entities" else graph.vocabulary.relation_labels
            labels = [shown.get(name, name) for name in held]
            vectors[sort] = Vectors(held, labels, seen, table[ids].float())
    return vectors


def export(vectors: dict[str, Vectors], folder: Path, npz: bool, force: bool) -> dict[Path, Vectors]:
    if not vectors:
        raise UserError("This model has no vectors to export.")
    folder.mkdir(parents=True, exist_ok=True)
    files = {folder / f"{sort}.{'npz' if npz else 'csv'}": table for sort, table in vectors.items()}
    for path in files:
        check_free(path, force)
    for path, table in files.items():
        if npz:
            with replacing(path, binary=True) as file:
                arrays: dict[str, Any] = {field: np.asarray(column) for field, column in table._asdict().items()}
                np.savez(file, **arrays)
        else:
            columns = table.columns()
            write_csv(path, list(columns), zip(*columns.values(), strict=True))
    return files
