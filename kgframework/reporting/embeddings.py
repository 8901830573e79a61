"""Where an inductive model puts what it has never seen."""

from functools import partial

import torch
from matplotlib.axes import Axes
from torch import Tensor
from torch.nn.functional import normalize, pad

from kgframework.inference.load import load
from kgframework.inference.vectors import Vectors
from kgframework.reporting.plots import PALETTE, Plot
from kgframework.reporting.sections import Row
from kgframework.reporting.tables import Cell, Number, Table


def unseen_vectors(row: Row, trust: str | None) -> dict[str, Vectors]:
    """The tables of a row's first seed that hold both seen and unseen names."""
    vectors = load(row.runs[0].folder, trust=trust).vectors()
    return {sort: table for sort, table in vectors.items() if table.seen.any() and not table.seen.all()}


def projected(values: Tensor) -> Tensor:
    """[n, d] -> [n, 2] The first two principal components of the vectors' directions."""
    directions = pad(normalize(values), (0, 1))  # a table of width 1 has only one
    centred = directions - directions.mean(0)
    return centred @ torch.linalg.eigh(centred.T @ centred).eigenvectors[:, [-1, -2]]


def maps(row: Row, vectors: dict[str, Vectors]) -> list[Plot]:
    axes = "First principal component", "Second"
    return [Plot(f"{row.label}: {sort}", partial(_scatter, table), *axes) for sort, table in vectors.items()]


def similar_roles(row: Row, roles: Vectors, count: int = 8) -> Table:
    """The unseen roles that lie nearest to a seen one."""
    seen, unseen = roles.seen.nonzero()[:, 0], (~roles.seen).nonzero()[:, 0]
    directions = normalize(roles.values)
    cosine, nearest = (directions[unseen] @ directions[seen].T).max(1)
    rows: list[list[Cell]] = [
        [roles.labels[unseen[index]], roles.labels[seen[nearest[index]]], Number(float(cosine[index]))]
        for index in cosine.argsort(descending=True, stable=True)[:count].tolist()
    ]
    header = ["Unseen role", "Nearest seen role", "Cosine"]
    return Table(header, rows, f"By the vectors of {row.label}.", "The most similar seen and unseen roles")


def _scatter(vectors: Vectors, axes: Axes) -> None:
    points, size = projected(vectors.values), 14 if len(vectors.names) < 500 else 5
    for name, mask, color in ("seen", vectors.seen, PALETTE[0]), ("unseen", ~vectors.seen, PALETTE[1]):
        label = f"{name} ({int(mask.sum()):,})"
        x, y = points[mask].T.numpy()
        axes.scatter(x, y, s=size, c=color, alpha=0.55, linewidths=0, label=label, rasterized=True)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, borderaxespad=0, handletextpad=0)
    axes.set(xticks=[], yticks=[])
