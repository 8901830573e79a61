"""Sets up facts other than a run's own test facts, so that they are evaluated by the same protocol."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch

from kgframework.data.splits import among, distinct, leans_on
from kgframework.errors import UserError
from kgframework.facts import Dataset, Facts, Split
from kgframework.graph import KnowledgeGraph
from kgframework.inference.inputs import NEW_NAMES, Listing, new_names, read_graph

if TYPE_CHECKING:
    from kgframework.inference.predictor import Predictor


def held_out(
    predictor: "Predictor", facts: Listing | None, support: Listing | None, reading: dict[str, Any]
) -> Dataset:
    """A dataset with `facts` as its test facts and `support` as their support. Its notes say how they were set up."""
    dataset, notes = predictor.dataset, []
    train = dataset.train.facts if dataset else predictor.graph.facts[:0]
    read = dataset.test.graph.facts if dataset and predictor.as_trained else None
    if support is not None:
        more = read_graph(support, predictor.parser, **reading)
        read = None if read is None else more.renumbered(predictor.graph.vocabulary).facts
        predictor = predictor.with_support(more)
    vocabulary = predictor.graph.vocabulary
    if facts is not None:
        given = read_graph(facts, predictor.parser, **reading).renumbered(vocabulary)
        if (new := new_names(given.vocabulary, vocabulary)) and not predictor.reads_support:
            others = f" and {len(new) - 1:,} more" if len(new) > 1 else ""
            raise UserError(f"The facts hold names that this model does not know: {new[0]!r}{others}. {NEW_NAMES}")
        vocabulary, asked = given.vocabulary, given.facts
    elif dataset:
        asked = dataset.test.facts
    else:
        raise UserError("This model comes with no test facts. Name a file of facts to rank.")

    if dataset is None or read is None:
        read = predictor.graph.facts
    # The train facts are read if the run's own test read them, or if the facts hold an entity that only train has.
    elif among(train, dataset.test.graph.facts).all() or leans_on(train, read, asked):
        read = Facts.cat([train, read])
    else:
        notes.append("The facts are predicted from the support alone, as at the run's own test.")
    read = distinct(read)
    if trained_on := int(among(asked, train).sum()):
        notes.append(f"The model was trained on {trained_on:,} of these facts, so its metrics are too high.")
    if (leaked := among(read, asked)).any():
        notes.append(f"{int(leaked.sum()):,} of these facts were taken out of the graph that the model reads.")
        read = read[~leaked]
    if not len(read):
        raise UserError("These are all the facts that the model could read, so none is left to predict them from.")

    graph = KnowledgeGraph(vocabulary, read).model_input(predictor.model.schema)
    if unread := int((graph.index.degree[asked.entity.unique()] == 0).sum()):
        notes.append(f"{unread:,} of their entities are in no fact that the model reads; all are ranked.")
    candidates = None
    if predictor.model.schema.inductive:
        candidates = torch.cat([read.entity, asked.entity]).bincount(minlength=graph.entities) > 0
    # All other known facts take the place of valid, so that they are filtered.
    test = Split(graph, asked, candidates)
    filtered, refit = replace(test, facts=predictor.known_facts()), bool(predictor.dataset and predictor.dataset.refit)
    return Dataset(vocabulary, graph, filtered, test, notes=tuple(notes), refit=refit)
