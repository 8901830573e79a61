"""Checks the names in a question against a model and its graph, before any answer is worked out."""

from __future__ import annotations

import inspect
import logging
import math
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

from kgframework.errors import UserError, unknown
from kgframework.inference.answers import Answerer
from kgframework.inference.inputs import NEW_NAMES, Listing, nearest, read_candidates
from kgframework.inference.questions import ASKED, Question
from kgframework.inference.results import Answers
from kgframework.names import Vocabulary

if TYPE_CHECKING:
    from kgframework.inference.predictor import Predictor

log = logging.getLogger(__name__)


def check_keywords(predictor: Predictor, keywords: Iterable[str]) -> None:
    """Any other keyword of `predict` is taken for a role, so a misspelt option must be told from one here."""
    roles = predictor.graph.vocabulary.roles
    for keyword in keywords:
        if predictor.parser.find(keyword, roles) or keyword.lower() in predictor.graph.vocabulary.reading.carried:
            continue
        options = [p.name for p in inspect.signature(predictor.predict).parameters.values() if p.kind is p.KEYWORD_ONLY]
        if get_close_matches(keyword, options):
            raise unknown("option or role", keyword, [*options, *roles])


def checked_question(
    predictor: Predictor, question: Question, new: dict[str, float]
) -> tuple[Callable[..., list[Answers]], Any]:
    """The method that answers a question, and the question with the model's own names and slots."""
    asked = question.entities.count(ASKED) + (question.relation == ASKED)
    if asked > 1:
        raise UserError(f"A question holds one '?' at most, and this holds {asked}.")
    if question.relation == ASKED:
        predictor.graph_parser.every_fit(question)  # raises any error before work is done
        places, roles = len(question.ordered), [role for role, _ in question.named]
        names = _entities(predictor, question.entities, [None] * places + roles, new)
        named = tuple(zip(roles, names[places:], strict=True))
        return Answerer.relations, Question(ASKED, tuple(names[:places]), named)
    signature, words = predictor.parser.fit(question)
    names = _entities(predictor, words, signature.roles, new)
    return Answerer.entities if asked else Answerer.facts, (signature, names)


def _entities(
    predictor: Predictor, words: Sequence[str], roles: Sequence[str | None], new: dict[str, float]
) -> list[str]:
    """Unknown names join `new` if the model can do without them. One that looks mistyped needs a known one too."""
    own: dict[str, float] = {}
    known, taken = predictor.graph.vocabulary.entities, own if predictor.model.chances else None
    try:
        pairs = zip(words, roles, strict=True)
        names = [word if word == ASKED else predictor.parser.entity(word, role, taken) for word, role in pairs]
        for name in own if {*names} <= {*own, ASKED} else ():
            if math.isnan(own[name]) and nearest(name, known):
                predictor.parser.entity(name)
    except UserError as error:
        able = predictor.reads_support
        advice = "give facts about it with --support." if able else f"this model cannot take it. {NEW_NAMES}"
        raise UserError(f"{error} If the name is new, {advice}") from None
    new |= own
    return names


def checked_candidates(predictor: Predictor, listing: Listing, methods: set[Any], vocabulary: Vocabulary) -> list[str]:
    if methods not in ({Answerer.entities}, {Answerer.relations}):
        raise UserError("Candidates need questions that all ask for an entity, or all for a relation.")
    of_entities = Answerer.entities in methods
    what, names = ("entity", vocabulary.entities) if of_entities else ("relation", vocabulary.relations)
    words = read_candidates(listing, names)
    if not words:
        raise UserError("The list of candidates is empty.")
    return list(dict.fromkeys(predictor.parser.name(f"candidate {what}", word, names) for word in words))


def warn_of_unread_names(predictor: Predictor, questions: list[Question]) -> None:
    """A name that only held-out facts have is in the vocabulary, but the model has learned nothing about it."""
    vocabulary, unread = predictor.graph.vocabulary, []
    for used, names, counts in [
        ({name for q in questions for name in q.entities}, vocabulary.entities, predictor.model_input.index.degree),
        ({q.relation or ASKED for q in questions}, vocabulary.relations, predictor.relation_counts),
    ]:
        held = [name for name in used if name in names]
        facts = counts[[names.ids[name] for name in held]].tolist()
        unread += sorted(name for name, count in zip(held, facts, strict=True) if not count)
    if unread:
        more = f" and {len(unread) - 1:,} more" if len(unread) > 1 else ""
        log.warning(f"Warning: no fact that the model has read holds {unread[0]!r}{more}, so it must guess.")
