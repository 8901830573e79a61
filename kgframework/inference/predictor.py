"""Asking a trained model by name."""

import logging
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from kgframework.errors import UserError
from kgframework.facts import Dataset
from kgframework.inference.answers import Answer, Answerer
from kgframework.inference.inputs import Listing, read_candidates, read_more_facts, read_questions
from kgframework.inference.questions import ASKED, QueryParser, Question
from kgframework.inference.saved import read
from kgframework.inference.vectors import Vectors, named_vectors
from kgframework.inference.world import NEW_NAMES, World, check_reads_support, reads_support
from kgframework.models.base import Model
from kgframework.models.tables import Tables
from kgframework.names import Names

log = logging.getLogger(__name__)


def load(run: str | Path, *, trust: str | None = None, device: str | torch.device = "cpu") -> "Predictor":
    """Open a run folder or its model.pt. `trust` is the dotted path of a model's class from outside the package."""
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, ImportError):
        raise UserError(f"There is no device {str(device)!r} here. Take cpu, or cuda if you have a GPU.") from None
    saved = read(run, trust)
    return Predictor(saved.model, saved.dataset, device)


class Predictor:
    """A trained model with its names and facts. `model` is moved to `device`."""

    def __init__(
        self, model: Model, dataset: Dataset, device: str | torch.device = "cpu", world: World | None = None
    ) -> None:
        self.model, self.dataset, self.device = model.to(device).eval(), dataset, device
        self.world = world or World.of(dataset)

    def predict(
        self,
        *question: Any,
        top: int = 10,
        candidates: Listing | None = None,
        hide_known: bool = False,
        explain: bool = False,
        support: Listing | None = None,
        **roles: Any,
    ) -> list[Answer]:
        """The `top` answers to a question, best first.

            predict("award", "Curie", "?", "1903")      entities for the '?'
            predict(winner="Curie", prize="?")          by role; also {"winner": "Curie"} or "winner=Curie"
            predict("?", "Curie", "Paris")              relations
            predict("born_in", "Curie", "Warsaw")       one answer: the score of this fact

        `candidates` are the only names that may answer. `hide_known` leaves out the answers that make a known fact,
        and `explain` adds the facts behind each answer. `support` is as for `with_support`.
        """
        asker = self if support is None else self.with_support(support)
        parsed = asker.world.parser.parse([*question, roles])
        return asker.predict_many([parsed], top=top, candidates=candidates, hide_known=hide_known, explain=explain)[0]

    @torch.no_grad()
    def predict_many(
        self,
        questions: Listing,
        *,
        top: int = 10,
        candidates: Listing | None = None,
        hide_known: bool = False,
        explain: bool = False,
    ) -> list[list[Answer]]:
        """What `predict` gives for each question of a file or a list, computed in batches."""
        if top < 1:
            raise UserError(f"The number of answers must be at least 1, not {top}.")
        parsed = read_questions(questions, self.world.parser)
        groups: dict[Callable[..., list[list[Answer]]], dict[int, Any]] = defaultdict(dict)
        for number, question in enumerate(parsed):
            try:
                method, asked = self._checked(question)
            except UserError as error:
                place = f"Question {number + 1}, {question.text({})}: " if len(parsed) > 1 else ""
                raise UserError(f"{place}{error}") from None
            groups[method][number] = asked
        if explain and set(groups) - {Answerer.entities}:
            raise UserError("Only the answers for a missing entity can be explained. Put a '?' for one entity.")
        self._warn_of_strangers(parsed)
        offered = None if candidates is None else self._candidates(candidates, set(groups))
        answerer = Answerer(self.model, self.tables, self.world, top, offered, hide_known, explain)
        answers: dict[int, list[Answer]] = {}
        for method, group in groups.items():
            answers.update(zip(group, method(answerer, list(group.values())), strict=True))
        return [answers[number] for number in range(len(parsed))]

    def with_support(self, support: Listing, format: str | None = None) -> "Predictor":
        """The same model, reading the facts of a file or a list beside its training facts. They may hold new names."""
        check_reads_support(self.model, self.dataset)
        parser = QueryParser(self.dataset.known, self.dataset.vocabulary)
        world = World.supported(self.dataset, *read_more_facts(support, parser, format))
        return Predictor(self.model, self.dataset, self.device, world)

    def vectors(self) -> dict[str, Vectors]:
        """The named vectors of "entities", "relations" and "roles", as far as the model has them."""
        return named_vectors(self.tables, self.world, self.dataset)

    @cached_property
    def tables(self) -> Tables:
        with torch.no_grad():
            return self.model.encode(self.world.graph.to(self.device))

    def _checked(self, question: Question) -> tuple[Callable[..., list[list[Answer]]], Any]:
        """The method that answers a question, and the question with the model's own names and slots."""
        entities = question.entities
        asked = entities.count(ASKED) + (question.relation == ASKED)
        if asked > 1:
            raise UserError(f"A question holds one '?' at most, and this holds {asked}.")
        if question.relation == ASKED:
            self.world.graph_parser.every_fit(question)  # to find fault with it before any work is done
            named = tuple((role, self._entity(word)) for role, word in question.named)
            return Answerer.relations, Question(ASKED, tuple(map(self._entity, question.ordered)), named)
        signature, names = self.world.parser.fit(question)
        return Answerer.entities if asked else Answerer.facts, (signature, list(map(self._entity, names)))

    def _entity(self, word: str) -> str:
        names = self.world.vocabulary.entities
        if word in names.ids or word == ASKED:
            return word
        try:
            return self.world.parser.name("entity", word, names)
        except UserError as error:
            able = reads_support(self.model, self.dataset)
            advice = "give facts about it with --support." if able else f"this model cannot take it. {NEW_NAMES}"
            raise UserError(f"{error} If the name is new, {advice}") from None

    def _candidates(self, listing: Listing, methods: set[Any]) -> list[str]:
        if methods not in ({Answerer.entities}, {Answerer.relations}):
            raise UserError("Candidates need questions that all ask for an entity, or all for a relation.")
        vocabulary = self.world.vocabulary
        of_entities = Answerer.entities in methods
        what, names = ("entity", vocabulary.entities) if of_entities else ("relation", vocabulary.relations)
        words = read_candidates(listing, names)
        if not words:
            raise UserError("The list of candidates is empty.")
        return list(dict.fromkeys(self.world.parser.name(f"candidate {what}", word, names) for word in words))

    def _warn_of_strangers(self, questions: list[Question]) -> None:
        """Names that only held-out facts have are in the vocabulary, yet the model has learned nothing of them."""
        vocabulary, read = self.world.vocabulary, self.world.graph.facts

        def unread(used: set[Any], names: Names, ids: torch.Tensor) -> list[str]:
            counts = ids.bincount(minlength=len(names)).tolist()
            return sorted(name for name in used if name in names.ids and not counts[names.ids[name]])

        strangers = unread({name for q in questions for name in q.entities}, vocabulary.entities, read.entity)
        strangers += unread({q.relation for q in questions}, vocabulary.relations, read.relation)
        if strangers:
            more = f" and {len(strangers) - 1:,} more" if len(strangers) > 1 else ""
            log.warning(f"Warning: no fact that the model has read holds {strangers[0]!r}{more}, so it must guess.")
