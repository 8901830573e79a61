"""Answers by name: the entities for a '?', the relations that could join some entities, the score of a fact."""

import math
from dataclasses import dataclass
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from kgframework.data.named import NamedFact, Numbering, decode
from kgframework.errors import UserError
from kgframework.evaluation.whole_facts import fact_scores
from kgframework.facts import HIDDEN, Facts
from kgframework.inference.questions import ASKED, Question
from kgframework.inference.ranking import best_answers, checked
from kgframework.inference.world import World
from kgframework.keys import fact_keys
from kgframework.models.base import Model
from kgframework.models.tables import Tables

Answer = dict[str, Any]  # "entity", "relation" or "fact", then "score" and "known"; maybe "label" and "evidence"

QUESTIONS_PER_CHUNK = 256  # of those about relations, each of which is a fact for every relation


@dataclass(frozen=True, eq=False)
class Answerer:
    """Answers questions whose names have been checked. Each method returns a list of answers per question."""

    model: Model
    tables: Tables
    world: World
    top: int
    candidates: list[str] | None
    hide_known: bool
    explain: bool

    def entities(self, questions: list[NamedFact]) -> list[list[Answer]]:
        asked, names = self._numbered(questions), self.world.vocabulary.entities[:]
        known = self.world.known.to(asked.entity.device)
        answers: list[list[Answer]] = [[] for _ in questions]
        for best in best_answers(self.model, self.tables, asked, known, self.top, self._offered(), self.hide_known):
            for number, *row in zip(*(column.tolist() for column in best), strict=True):
                answers[number] = [
                    {"entity": names[entity], "score": score, "known": is_known}
                    for entity, score, is_known in zip(*row, strict=True)
                    if score > -math.inf
                ]
        self._label(answers, "entity")
        if self.explain:
            self._add_evidence(asked, answers)
        return answers

    def relations(self, questions: list[Question]) -> list[list[Answer]]:
        """A relation scores as the best of the facts that it can make of the entities."""
        allowed = self.world.vocabulary.relations if self.candidates is None else set(self.candidates)
        answers = []
        for start in range(0, len(questions), QUESTIONS_PER_CHUNK):
            chunk = list(map(self.world.graph_parser.every_fit, questions[start : start + QUESTIONS_PER_CHUNK]))
            judged = iter(self._judged([fact for options in chunk for fact in options]))
            for options in chunk:
                best: dict[str, Answer] = {}
                for ((name, *_), _), (score, known) in zip(options, islice(judged, len(options)), strict=True):
                    answer = best.setdefault(name, {"relation": name, "score": score, "known": known})
                    answer.update(score=max(answer["score"], score), known=answer["known"] or known)
                kept = [a for name, a in best.items() if name in allowed and not (self.hide_known and a["known"])]
                answers.append(sorted(kept, key=lambda answer: -answer["score"])[: self.top])
        self._label(answers, "relation")
        return answers

    def facts(self, facts: list[NamedFact]) -> list[list[Answer]]:
        return [
            [] if known and self.hide_known else [{"fact": self._text(fact), "score": score, "known": known}]
            for fact, (score, known) in zip(facts, self._judged(facts), strict=True)
        ]

    def _judged(self, named: list[NamedFact]) -> list[tuple[float, bool]]:
        facts = self._numbered(named)
        scores, known = checked(fact_scores(self.model, self.tables, facts)), self.world.known
        related = known[torch.isin(known.relation, facts.relation.unique().cpu())]
        return list(zip(scores.tolist(), torch.isin(fact_keys(facts).cpu(), fact_keys(related)).tolist(), strict=True))

    def _numbered(self, facts: list[NamedFact]) -> Facts:
        return Numbering(self.world.vocabulary)(facts, hidden=ASKED).to(self.tables.entity.device)

    def _offered(self) -> Tensor | None:
        """The ids that may answer, or None for all. Of new names, only those count that the graph tells of."""
        graph, device = self.world.graph, self.tables.entity.device
        if self.candidates is not None:
            return torch.tensor([self.world.vocabulary.entities.ids[name] for name in self.candidates], device=device)
        if graph.rows is None or (offered := (graph.rows.entity >= 0) | (graph.index.degree > 0)).all():
            return None
        return offered.nonzero().squeeze(1).to(device)

    def _text(self, fact: NamedFact) -> str:
        return Question.of(fact).text(self.world.vocabulary.labels)

    def _label(self, answers: list[list[Answer]], key: str) -> None:
        if labels := self.world.vocabulary.labels:
            for answer in (answer for row in answers for answer in row):
                answer["label"] = labels.get(answer[key], answer[key])

    def _add_evidence(self, asked: Facts, answers: list[list[Answer]]) -> None:
        explain = self.model.explain
        if explain is None:
            raise UserError("This model keeps no evidence to explain its answers with. Train model=witness for that.")
        vocabulary, read = self.world.vocabulary, self.world.graph.facts
        for slot, row in zip((asked.entity == HIDDEN).nonzero(), answers, strict=True):
            query = asked.queries(slot)[0][0]
            for answer in row:
                found = explain(self.tables, query, vocabulary.entities.ids[answer["entity"]])
                facts = decode(read[torch.tensor([index for index, _ in found], dtype=torch.long)], vocabulary)
                answer["evidence"] = [
                    {"fact": self._text(fact), "share": float(share)}
                    for fact, (_, share) in zip(facts, found, strict=True)
                ]
