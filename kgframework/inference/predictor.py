"""Asking a trained model by name."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from kgframework.data.assemble import SPLIT_NOTE
from kgframework.data.readers.read import Source
from kgframework.data.splits import distinct
from kgframework.errors import UserError
from kgframework.facts import UNSEEN, Dataset, Facts, Graph
from kgframework.files import check_free
from kgframework.graph import KnowledgeGraph
from kgframework.index import Index, KnownAnswers, lazy
from kgframework.inference.answers import Answerer
from kgframework.inference.check import check
from kgframework.inference.complete import complete
from kgframework.inference.findings import Findings
from kgframework.inference.held_out import held_out
from kgframework.inference.inputs import (
    NEW_NAMES,
    Listing,
    has_rows,
    read_graph,
    read_questions,
    with_matches,
)
from kgframework.inference.probabilities import Calibration, Judge
from kgframework.inference.question_checks import (
    check_keywords,
    checked_candidates,
    checked_question,
    warn_of_unread_names,
)
from kgframework.inference.questions import QueryParser, Question
from kgframework.inference.results import AnswerLists, Answers, Metrics
from kgframework.inference.review import Review
from kgframework.inference.saved import save
from kgframework.inference.vectors import Vectors, export, named_vectors
from kgframework.models.base import Model
from kgframework.models.tables import Tables
from kgframework.runs import MODEL
from kgframework.terminal import printable

log = logging.getLogger(__name__)


def was_split(dataset: Dataset, settings: dict[str, Any]) -> bool:
    """Whether the run drew its own test facts from a user's file. A split that came with the data is a given test.

    Runs of version 0.1.0, which were read verbatim, keep the answers that they gave.
    """
    options = settings.get("dataset", {})
    is_own = "path" in options and "name" not in options and not dataset.vocabulary.reading.verbatim
    return is_own and any(note.startswith(SPLIT_NOTE) for note in dataset.notes)


def _check_top(top: int | None) -> None:
    if top is not None and top < 1:
        raise UserError(f"The number of answers must be at least 1, not {top}.")


class Predictor:
    """A model and the graph that it reads. Neither changes, so several threads may ask at once.

    A `Dataset` as the `graph` stands for the graph of its run. Its held-out facts count as known, and the model reads
    them only if the run itself held them out of the user's file. If the model keeps vectors per name, the names that it
    was trained with must have the graph's first ids; `with_graph` sees to that. `model` is moved to `device`.
    """

    def __init__(
        self,
        model: Model,
        graph: KnowledgeGraph | Dataset,
        device: str | torch.device = "cpu",
        *,
        dataset: Dataset | None = None,
        settings: dict[str, Any] | None = None,
        calibration: Calibration | None = None,
    ) -> None:
        self.model, self.device, self.settings = model.to(device).eval(), device, settings or {}
        self.as_trained, self.calibration = isinstance(graph, Dataset), calibration
        self.dataset = graph if isinstance(graph, Dataset) else dataset
        self.graph = KnowledgeGraph.of(graph) if isinstance(graph, Dataset) else graph
        self.reads_support = model.schema.inductive or model.reads_support
        self.own_split = isinstance(graph, Dataset) and was_split(graph, self.settings)
        self.source: Source | None = None  # the rows that the facts were read from, while they are at hand
        if self.dataset and self.own_split and self.reads_support:
            self.graph = KnowledgeGraph(self.graph.vocabulary, self.dataset.known)
        self.model_input = self.graph.model_input(model.schema)
        if self.model_input.rows is not None and not self.reads_support:
            raise UserError(f"The graph has other names than this model was trained on. {NEW_NAMES}")

    def predict(
        self,
        *question: Any,
        top: int = 10,
        candidates: Listing | None = None,
        hide_known: bool = False,
        explain: bool = False,
        support: Listing | None = None,
        **roles: Any,
    ) -> Answers:
        """The `top` answers to a question, best first.

            predict("award", "Curie", "?", "1903")      entities for the '?'
            predict(winner="Curie", prize="?")          by role; also {"winner": "Curie"} or "winner=Curie"
            predict("?", "Curie", "Paris")              relations
            predict("born_in", "Curie", "Warsaw")       one answer: this fact's score and probability

        `candidates` are the only names that may answer. `hide_known` leaves out the answers that make a known fact,
        and `explain` adds the facts behind each answer. `support` is as for `with_support`.
        """
        asker = self if support is None else self.with_support(support)
        check_keywords(asker, roles)
        parsed = asker.parser.parse([*question, roles])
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
        **reading: Any,
    ) -> AnswerLists:
        """What `predict` gives for each question of a file or a list, computed in batches.

        A file or a data frame is read as the training file was. `reading` overrules that: `format`, `columns`...
        A bad question there gets an `error` and stops no other. In a list it raises one.
        """
        _check_top(top)
        parsed, errors = read_questions(questions, self.parser, **reading)
        groups: dict[Callable[..., list[Answers]], dict[int, Any]] = defaultdict(dict)
        new: dict[str, float] = {}
        for number, question in enumerate(parsed):
            try:
                if number not in errors:
                    method, asked = checked_question(self, question, new)
                    groups[method][number] = asked
            except UserError as error:
                errors[number] = str(error)
        if errors:
            number, problem = min(errors.items())
            problem = f"Question {number + 1}, {parsed[number].text()}: " * (len(parsed) > 1) + problem
            if not (groups and has_rows(questions)):
                raise UserError(problem)
            log.warning(printable(f"{len(errors):,} of {len(parsed):,} questions have no answer. {problem}"))
        if explain and set(groups) - {Answerer.entities}:
            raise UserError("Only the answers for a missing entity can be explained. Put a '?' for one entity.")
        resolved = (asked for group in groups.values() for asked in group.values())
        warn_of_unread_names(self, [one if isinstance(one, Question) else Question.of(one) for one in resolved])
        offered = (
            None if candidates is None else checked_candidates(self, candidates, set(groups), self.graph.vocabulary)
        )
        if new:
            names = with_matches(list(new), self.graph.vocabulary.entities)
            log.warning(f"No fact holds {names}, so the answers rest on the other slots.")
        asker = self.with_graph(self.graph.with_entities(new)) if new else self
        answerer = Answerer(asker, asker.graph.vocabulary, top, offered, hide_known, explain)
        answers = {number: Answers() for number in errors}
        for number, problem in errors.items():
            answers[number].error = problem
        for method, group in groups.items():
            answers.update(zip(group, method(answerer, list(group.values())), strict=True))
        return AnswerLists(map(answers.__getitem__, range(len(parsed))), parsed, self.graph.vocabulary)

    def with_support(self, support: Listing | KnowledgeGraph, format: str | None = None, **reading: Any) -> "Predictor":
        """The same model, reading the facts of a file or a list as well. They may hold new names.

        They are added to any support that was given before, and replace the test support of an inductive dataset.
        """
        self._check_reads_support()
        graph = self.graph
        if self.dataset and self.as_trained and not self.own_split:
            graph = KnowledgeGraph(graph.vocabulary, self.dataset.train.facts)
        return self.with_graph(graph.add(read_graph(support, self.parser, format=format, **reading)))

    def with_graph(self, graph: KnowledgeGraph) -> "Predictor":
        """The same model, reading `graph` in place of its own. Names are matched with those that it knows."""
        self._check_reads_support()
        graph = graph.renumbered(self.graph.vocabulary)
        return self._reading(graph, self.dataset)

    def update(self, add: Listing | None = None, remove: Listing | None = None, **reading: Any) -> "Predictor":
        """The same model, reading its facts without those of `remove` and with those of `add`. It has no test facts."""
        self._check_reads_support("To train it on, give kgf train the new facts and start_from=RUN.")
        graph = self.graph
        if remove is not None:
            retracted = read_graph(remove, self.parser, **reading)
            graph = graph.remove(retracted)
            if absent := len(distinct(retracted.facts)) - (len(self.graph.facts) - len(graph.facts)):
                log.warning(f"{absent:,} of the facts to remove are not in the graph.")
        if add is not None:
            graph = graph.add(read_graph(add, self.parser, **reading))
        if not len(graph.facts):
            raise UserError("No fact would be left.")
        schema = self.model.schema
        return self._reading(graph if schema.entities or schema.roles else graph.canonical(), None)

    def _reading(self, graph: KnowledgeGraph, dataset: Dataset | None) -> "Predictor":
        other = Predictor(
            self.model, graph, self.device, dataset=dataset, settings=self.settings, calibration=self.calibration
        )
        other.source = self.source
        return other

    @torch.no_grad()
    def check(self, facts: Listing | None = None, *, top: int | None = None, **reading: Any) -> Findings:
        """The slots that are likeliest to be wrong, worst first: the `top` ones, or else all that are in doubt.

        `facts`, a file or a data frame, are read beside the model's own, and only they are checked.
        """
        _check_top(top)
        return check(Review(self, facts, reading), top, stated_only=facts is not None)

    @torch.no_grad()
    def complete(
        self,
        facts: Listing | None = None,
        *,
        fill: str | Iterable[str] | None = None,
        top: int | None = None,
        min_probability: float | None = None,
        **reading: Any,
    ) -> Findings:
        """The table with the empty cells of the columns `fill` filled, or else the `top` facts that the graph lacks.

        `facts`, a file or a data frame, are read beside the model's own, and are then the table.
        """
        _check_top(top)
        if not 0 <= (min_probability or 0) <= 1:
            raise UserError(f"The least probability must lie between 0 and 1, not {min_probability}.")
        return complete(Review(self, facts, reading), fill, top, min_probability)

    def evaluate(
        self,
        facts: Listing | None = None,
        *,
        support: Listing | None = None,
        relations: bool = False,
        candidates: Listing | None = None,
        **reading: Any,
    ) -> Metrics:
        """Rank `facts`, or the run's test facts, by the run's protocol. `relations` ranks each fact's relation too.

        With `candidates`, only they compete, and only the slots that hold one of them are asked.
        """
        from kgframework.evaluation.protocol import evaluate, protocol  # torchmetrics would slow down `kgf predict`

        dataset = self.dataset
        if not (dataset and self.as_trained and facts is None and support is None):
            dataset = held_out(self, facts, support, reading)
        known = KnownAnswers.of(dataset.known.to(self.device))
        test, name, slots = dataset.test, protocol(dataset), None
        if candidates is not None:
            names = checked_candidates(self, candidates, {Answerer.entities}, dataset.vocabulary)
            marked = torch.zeros(test.graph.entities, dtype=torch.bool)
            marked[[dataset.vocabulary.entities.ids[name] for name in names]] = True
            test, slots = replace(test, candidates=marked), marked[test.facts.entity].nonzero().squeeze(1)
            name = f"filtered, {len(names):,} given candidates, the slots that hold one, mean rank over ties"
            if not len(slots):
                raise UserError("None of the facts to rank holds one of the candidates.")
        evaluation = evaluate(self.model, dataset, test.to(self.device), known, "test", relations, slots)
        return Metrics(name, dataset.notes, evaluation)

    def save(self, path: str | Path, *, force: bool = False) -> Path:
        """Write the model and its graph to a file, or to model.pt in a folder that exists. `force` overwrites."""
        path = Path(path).expanduser()
        path = path / MODEL if path.is_dir() else path
        check_free(path, force)
        save(path, self.model, self.dataset, self.settings, None if self.as_trained else self.graph, self.calibration)
        return path

    def vectors(self) -> dict[str, Vectors]:
        """The named vectors of "entities", "relations" and "roles", as far as the model has them."""
        return named_vectors(self.tables, self.graph, self.dataset, self.model.schema)

    def export(self, folder: str | Path, *, npz: bool = False, force: bool = False) -> dict[Path, Vectors]:
        """Write each table of `vectors` to a CSV file, or a NumPy archive, in `folder`. `force` overwrites."""
        return export(self.vectors(), Path(folder).expanduser(), npz, force)

    # What the questions need of the graph is built once, at its first use.

    @lazy
    def tables(self) -> Tables:
        with torch.no_grad():
            return self.model.encode(self.placed_input)

    @lazy
    def placed_input(self) -> Graph:
        return self.model_input.to(self.device)

    @lazy
    def judge(self) -> Judge | None:
        able = self.model.chances or self.calibration
        return Judge(self.model, self.tables, self.placed_input, self.calibration or Calibration()) if able else None

    @lazy
    def known(self) -> list[Index]:
        """The indexes of the known facts: the graph's, which the model may share, and that of the held-out facts."""
        graph = self.model_input
        if not (dataset := self.dataset):
            return [graph.index]
        splits = dataset.valid, dataset.test
        facts = [split.graph.facts for split in splits if dataset.inductive] + [split.facts for split in splits]
        return [graph.index, Graph(Facts.cat(facts), graph.entities, graph.relations, graph.roles).index]

    def known_facts(self) -> Facts:
        return self.dataset.known if self.dataset and self.as_trained else Facts.cat(i.facts for i in self.known)

    @lazy
    def parser(self) -> QueryParser:
        return QueryParser(self.known_facts(), self.graph.vocabulary, any_arity=bool(self.model.chances))

    @lazy
    def graph_parser(self) -> QueryParser:
        """Knows only the relations that the model has read, since no other relation can be an answer."""
        return QueryParser(self.graph.facts, self.graph.vocabulary)

    @lazy
    def absent_entities(self) -> Tensor:
        """The entities that neither training nor the graph has. They are no answers."""
        if (rows := self.model_input.rows) is None:
            return torch.empty(0, dtype=torch.long)
        return ((rows.entity == UNSEEN) & (self.model_input.index.degree == 0)).nonzero().squeeze(1).to(self.device)

    @lazy
    def relation_counts(self) -> Tensor:
        return self.graph.facts.relation.bincount(minlength=self.model_input.relations)

    def _check_reads_support(self, advice: str = NEW_NAMES) -> None:
        if not self.reads_support:
            raise UserError(f"This model knows only what it was trained on, and cannot read support facts. {advice}")
