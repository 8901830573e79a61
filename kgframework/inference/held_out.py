"""Other facts than a run's own test facts, set up to be measured by the same protocol."""

from dataclasses import replace

import torch

from kgframework.data.splits import among, distinct, leans_on
from kgframework.errors import UserError
from kgframework.facts import Dataset, Facts, Split
from kgframework.inference.inputs import Listing, new_names, read_more_facts
from kgframework.inference.questions import QueryParser
from kgframework.inference.world import NEW_NAMES, check_reads_support, graph_over, reads_support
from kgframework.models.base import Model


def held_out(
    model: Model, dataset: Dataset, facts: Listing | None, support: Listing | None, format: str | None = None
) -> Dataset:
    """`dataset` with `facts` as its test facts and `support` as their support. Its notes tell how they were set up."""
    vocabulary, known, train, notes = dataset.vocabulary, dataset.known, dataset.train.facts, []
    read, asked = dataset.test.graph.facts, dataset.test.facts
    if support is not None:
        check_reads_support(model, dataset)
        vocabulary, read = read_more_facts(support, QueryParser(known, vocabulary), format)
        known = Facts.cat([known, read])
    if facts is not None:
        vocabulary, asked = read_more_facts(facts, QueryParser(known, vocabulary), format)
    if (new := new_names(vocabulary, dataset.vocabulary)) and not reads_support(model, dataset):
        more = f" and {len(new) - 1:,} more" if len(new) > 1 else ""
        raise UserError(f"The facts hold names that this model does not know: {new[0]!r}{more}. {NEW_NAMES}")

    # The train facts are read as they were at the run's own test, and wherever they alone tell of an entity.
    if among(train, dataset.test.graph.facts).all() or leans_on(train, read, asked):
        read = Facts.cat([train, read])
    else:
        notes.append("The facts are predicted from the support alone, as at the run's own test.")
    read = distinct(read)
    if trained_on := int(among(asked, train).sum()):
        notes.append(f"The model was trained on {trained_on:,} of these facts, which flatters its figures.")
    if (leaked := among(read, asked)).any():
        notes.append(f"{int(leaked.sum()):,} of these facts were taken out of the graph that the model reads.")
        read = read[~leaked]
    if not len(read):
        raise UserError("These are all the facts that the model could read, so none is left to predict them from.")

    graph = graph_over(dataset, vocabulary, read)
    if unread := int((graph.index.degree[asked.entity.unique()] == 0).sum()):
        notes.append(f"{unread:,} of their entities are in no fact that the model reads; all are ranked.")
    candidates = None
    if dataset.inductive:
        candidates = torch.cat([read.entity, asked.entity]).bincount(minlength=graph.entities) > 0
    # Every other true fact stands in for valid, so that it is filtered.
    valid = replace(dataset.valid, facts=known)
    return Dataset(vocabulary, dataset.train, valid, Split(graph, asked, candidates), notes=tuple(notes))
