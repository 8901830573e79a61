"""`start_from=RUN`: training goes on from a finished run's weights, on facts that may hold new names."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from kgframework.data.assemble import SPLIT_NOTE, assemble
from kgframework.data.splits import among
from kgframework.errors import UserError
from kgframework.facts import Dataset, Schema
from kgframework.graph import KnowledgeGraph
from kgframework.inference.load import load
from kgframework.inference.predictor import Predictor
from kgframework.models.base import Model
from kgframework.names import Vocabulary
from kgframework.runner.checks import build
from kgframework.runner.config import Settings
from kgframework.runner.limits import outline

SORTS = "entities", "relations", "roles"


def start_of(settings: Settings) -> Predictor | None:
    if settings["start_from"] is None:
        return None
    start = load(str(settings["start_from"]), trust=settings["model"]["_target_"])
    if start.dataset is None:
        raise UserError(f"start_from needs a run that was trained, and {settings['start_from']} is none.")
    return start


def dataset_of(settings: Settings, start: Predictor | None) -> Dataset:
    """No fact that the weights have learned may be held out. A split of our own keeps the old facts where they were."""
    dataset: Dataset = build(settings["dataset"])
    if start is None or start.dataset is None:
        return dataset
    old, facts = start.dataset, dataset.known
    train, valid, test = (
        among(facts, KnowledgeGraph(old.vocabulary, part.facts).facts_in(dataset.vocabulary))
        for part in (old.train, old.valid, old.test)
    )
    drawn_valid, drawn_test = among(facts, dataset.valid.facts), among(facts, dataset.test.facts)
    if not any(note.startswith(SPLIT_NOTE) for note in dataset.notes) or dataset.inductive:
        if leaked := int((train & (drawn_valid | drawn_test)).sum()):
            raise UserError(f"{leaked:,} valid or test facts were trained on in start_from. Move them to train.")
        return dataset
    new = ~(train | valid | test)
    valid, test = valid | (new & drawn_valid), test | (new & drawn_test)
    if not valid.any():  # after a refit
        valid = test & (test.cumsum(0) % 2 == 0)
        test &= ~valid
    notes = [note for note in dataset.notes if not note.startswith(SPLIT_NOTE)]
    notes.append(f"{SPLIT_NOTE} {settings['dataset'].get('seed', 0)}: {int(new.sum()):,} new facts. The others stay.")
    return assemble(dataset.vocabulary, facts[~valid & ~test], facts[valid], facts[test], notes=notes)


def take_weights(model: Model, make: Callable[[Schema], Model], vocabulary: Vocabulary, start: Predictor) -> None:
    """Rows are matched by name, and those of new names stay as they were drawn.

    A dimension runs over a sort of names if it grows by one when the model is built for one name more.
    """
    own, theirs = model.state_dict(), start.model.state_dict()
    name = start.settings.get("names", {}).get("model")
    unfit = UserError(f"start_from holds another model, or other sizes. Give model={name} and that run's settings.")
    if type(model) is not type(start.model) or own.keys() != theirs.keys():
        raise unfit
    moved: dict[str, dict[int, tuple[Tensor, Tensor]]] = defaultdict(dict)  # by dimension: new places, and old ones
    for sort in SORTS:
        size, names = getattr(model.schema, sort), getattr(vocabulary, sort)
        old_size, old_ids = getattr(start.model.schema, sort), getattr(start.graph.vocabulary, sort).ids
        row = torch.tensor([old_ids.get(name, old_size) for name in names[:size]], dtype=torch.long)
        kept = (row < old_size).nonzero().squeeze(1)
        larger = outline(partial(make, replace(model.schema, **{sort: size + 1}))).state_dict()
        for key, weight in own.items():
            for dim in range(weight.dim()):
                if (weight.shape[dim], larger[key].shape[dim]) == (size, size + 1):
                    moved[key][dim] = kept, row[kept]
                elif weight.shape[dim] != larger[key].shape[dim] and not row.equal(torch.arange(old_size)):
                    raise UserError(f"This model's {key} cannot be matched by name, so it must be trained anew.")
    buffers = dict(model.named_buffers())
    for key, weight in own.items():
        if all(n == theirs[key].shape[dim] for dim, n in enumerate(weight.shape) if dim not in moved[key]):
            weight.copy_(_merged(weight, theirs[key], [*moved[key].items()]))
        elif key not in buffers:
            raise unfit


def _merged(new: Tensor, old: Tensor, moves: list[tuple[int, tuple[Tensor, Tensor]]]) -> Tensor:
    if not moves:
        return old
    (dim, (target, source)), *rest = moves
    return new.index_copy(dim, target, _merged(new.index_select(dim, target), old.index_select(dim, source), rest))
