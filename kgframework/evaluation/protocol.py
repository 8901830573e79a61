"""What is measured on a held-out split, and the form in which a run records it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from kgframework.evaluation.columns import LookUp
from kgframework.evaluation.entities import entity_ranks
from kgframework.evaluation.ranks import metrics, metrics_by
from kgframework.evaluation.relations import rank_relations
from kgframework.evaluation.roles import role_candidates, role_ranks
from kgframework.evaluation.sampled import CANDIDATES, DRAWS
from kgframework.facts import OBJECT, UNSEEN, Dataset, Split
from kgframework.files import write_csv
from kgframework.index import KnownAnswers
from kgframework.models.base import Model

KINDS = ("subject_object", "other")
NOVELTY = ("seen", "u_ent", "u_rel", "u_both")
LOOKUP_WORK = 10**9  # queries times entities, up to which a table's look-up is measured


def protocol(dataset: Dataset) -> str:
    """The name of the main metrics' protocol. Results compare only if this and the data's checksum agree."""
    candidates = "all entities of the test graph" if dataset.inductive else "all entities"
    candidates = "the values of the asked column" if dataset.vocabulary.is_table else candidates
    return f"filtered, {candidates}, every slot, mean rank over ties" + ", trained on train and valid" * dataset.refit


@dataclass(frozen=True)
class Evaluation:
    """The metrics of a split, by their keys in `result.json`, and the columns of `ranks.csv`."""

    metrics: dict[str, dict[str, Any]]
    columns: dict[str, list[Any]]

    def write_ranks(self, path: Path) -> None:
        write_csv(path, list(self.columns), zip(*self.columns.values(), strict=True))


def novelty(split: Split) -> Tensor:
    """[F] The place in `NOVELTY` of each fact of an inductive split: whether it has an unseen entity, role, or both."""
    facts, rows = split.facts, split.graph.rows
    assert rows is not None

    def in_fact(marked: Tensor) -> Tensor:
        return torch.zeros_like(facts.relation).index_fill_(0, facts.fact[marked], 1)

    return in_fact(rows.entity[facts.entity] == UNSEEN) + 2 * in_fact(rows.role[facts.role] == UNSEEN)


def evaluate(
    model: Model,
    dataset: Dataset,
    split: Split,
    known: KnownAnswers,
    name: str,
    relations: bool = False,
    slots: Tensor | None = None,
) -> Evaluation:
    """Measure `split`, which is on the model's device like `known`. `name` is "valid" or "test".

    `slots` are the only ones to ask. They leave out the metrics that need every slot or every entity.
    """
    facts, device = split.facts.to("cpu"), known.key.device
    draws, whole = DRAWS if dataset.inductive and slots is None else 0, slots is None
    slots = torch.arange(facts.slots) if slots is None else slots
    ranks = entity_ranks(model, split, known, slots.to(device), draws).cpu()
    fact, position = facts.fact[slots], facts.position[slots]
    arity, relation, names = facts.arity[fact], facts.relation[fact], dataset.vocabulary.relations
    columns = {
        "fact": fact.tolist(),
        "slot": position.tolist(),
        "rank": ranks[:, 0].tolist(),
        "arity": arity.tolist(),
        "relation": [names[index] for index in relation.tolist()],
    }
    groups: dict[str, tuple[Tensor, Sequence[str]]] = {"by_kind": ((facts.kind[slots] > OBJECT).long(), KINDS)}
    if dataset.inductive:
        new = novelty(split).cpu()[fact]
        groups["by_novelty"], columns["novelty"] = (new, NOVELTY), [NOVELTY[index] for index in new.tolist()]
    measured: dict[str, dict[str, Any]] = {}

    def record(key: str, ranks: Tensor, candidates: int) -> None:
        breakdowns = {by: _metrics_by(group, ranks, labels.__getitem__) for by, (group, labels) in groups.items()}
        measured[key] = metrics(ranks) | {"candidates": candidates} | breakdowns

    record(name, ranks[:, 0], split.graph.entities if split.candidates is None else int(split.candidates.sum()))
    if draws:
        record(f"{name}_sampled", ranks[:, 1:], min(CANDIDATES, split.graph.entities))
    if model.role_scores and whole:
        of_roles = role_ranks(model, split, dataset.known.to(device), draws).cpu()
        record(f"{name}_roles", of_roles[:, 0], int(role_candidates(split).sum()))
        if draws:
            record(f"{name}_roles_sampled", of_roles[:, 1:], min(CANDIDATES, split.graph.roles))

    measured[name] |= {
        "by_arity": _metrics_by(arity, ranks[:, 0], str),
        "by_slot": _metrics_by(position, ranks[:, 0], str),
        "by_relation": _metrics_by(relation, ranks[:, 0], names.__getitem__),
    }
    if split.graph.table:
        roles = dataset.vocabulary.roles.__getitem__
        measured[name]["by_column"] = _metrics_by(facts.role[slots], ranks[:, 0], roles)
        if (
            whole
            and max(split.graph.facts.arity.square().sum() * 20, facts.slots * split.graph.entities) <= LOOKUP_WORK
        ):
            floor = entity_ranks(LookUp(dataset.schema, split.graph.index), split, known)[:, 0].cpu()
            measured[name]["lookup"] = metrics(floor) | {"by_column": _metrics_by(facts.role, floor, roles)}
    if relations:
        measured[f"{name}_relations"] = metrics(rank_relations(model, split, dataset.known.to(device)))
    return Evaluation(measured, columns)


def _metrics_by(group: Tensor, ranks: Tensor, label: Callable[[int], str]) -> dict[str, dict[str, float]]:
    return {label(value): part for value, part in metrics_by(group, ranks).items()}
