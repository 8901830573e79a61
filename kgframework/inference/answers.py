"""Answers by name: the entities for a '?', the relations that could join some entities, the score of a fact."""

import math
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import torch

from kgframework.data.named import NamedFact, Numbering, decode
from kgframework.errors import UserError
from kgframework.evaluation.whole_facts import fact_scores
from kgframework.facts import HIDDEN, Facts
from kgframework.graph import KnowledgeGraph
from kgframework.inference.questions import ASKED, Question
from kgframework.inference.ranking import best_answers, checked, is_known
from kgframework.inference.results import Answer, Answers, Reason
from kgframework.keys import fact_keys
from kgframework.names import Vocabulary

if TYPE_CHECKING:
    from kgframework.inference.predictor import Predictor

QUESTIONS_PER_CHUNK = 256  # of the questions for a relation, each of which makes a fact for every relation


@dataclass(frozen=True, eq=False)
class Answerer:
    """Answers questions whose names have been checked. Each method returns a list of answers per question."""

    predictor: "Predictor"
    vocabulary: Vocabulary
    top: int
    candidates: list[str] | None
    hide_known: bool
    explain: bool

    def entities(self, questions: list[NamedFact]) -> list[Answers]:
        asked, names = self._numbered(questions), self.vocabulary.entities
        ids = None if self.candidates is None else torch.tensor([names.ids[name] for name in self.candidates])
        answers = [Answers() for _ in questions]
        for best in best_answers(self.predictor, asked, self.top, ids, self.hide_known):
            for number, *row in zip(*(column.tolist() for column in best), strict=True):
                answers[number] += [
                    Answer(entity=names[entity], score=score, known=known)
                    for entity, score, known in zip(*row, strict=True)
                    if score > -math.inf
                ]
        self._label(answers)
        if self.explain:
            self._add_evidence(asked, answers)
        return answers

    def relations(self, questions: list[Question]) -> list[Answers]:
        """A relation scores as the best of the facts that it can make of the entities."""
        allowed = self.vocabulary.relations if self.candidates is None else set(self.candidates)
        answers = []
        for start in range(0, len(questions), QUESTIONS_PER_CHUNK):
            chunk = list(map(self.predictor.graph_parser.every_fit, questions[start : start + QUESTIONS_PER_CHUNK]))
            scored = iter(self._scored([fact for options in chunk for fact in options]))
            for options in chunk:
                best: dict[str, Answer] = {}
                for ((name, *_), _), (score, known) in zip(options, islice(scored, len(options)), strict=True):
                    answer = best.setdefault(name, Answer(relation=name, score=score, known=known))
                    answer.update(score=max(answer["score"], score), known=answer["known"] or known)
                kept = [a for name, a in best.items() if name in allowed and not (self.hide_known and a["known"])]
                answers.append(Answers(sorted(kept, key=lambda answer: -answer["score"])[: self.top]))
        self._label(answers)
        return answers

    def facts(self, facts: list[NamedFact]) -> list[Answers]:
        return [
            Answers([] if known and self.hide_known else [Answer(fact=self._text(fact), score=score, known=known)])
            for fact, (score, known) in zip(facts, self._scored(facts), strict=True)
        ]

    def _scored(self, named: list[NamedFact]) -> list[tuple[float, bool]]:
        facts, predictor = self._numbered(named), self.predictor
        scores = checked(fact_scores(predictor.model, predictor.tables, facts))
        return list(zip(scores.tolist(), is_known(predictor.known, fact_keys(facts)).tolist(), strict=True))

    def _numbered(self, named: list[NamedFact]) -> Facts:
        number = Numbering()
        facts = number(named, hidden=ASKED)
        return KnowledgeGraph(number.vocabulary, facts).facts_in(self.vocabulary).to(self.predictor.device)

    def _text(self, fact: NamedFact) -> str:
        return Question.of(fact).text(self.vocabulary.labels)

    def _label(self, answers: list[Answers]) -> None:
        if labels := self.vocabulary.labels:
            for answer in (answer for row in answers for answer in row):
                answer["label"] = labels.get(answer.name, answer.name)

    def _add_evidence(self, asked: Facts, answers: list[Answers]) -> None:
        explain, read = self.predictor.model.explain, self.predictor.graph.facts
        if explain is None:
            raise UserError("This model keeps no evidence to explain its answers with. Train model=witness for that.")
        for slot, row in zip((asked.entity == HIDDEN).nonzero(), answers, strict=True):
            query = asked.queries(slot)[0][0]
            for answer in row:
                found = explain(self.predictor.tables, query, self.vocabulary.entities.ids[answer.entity])
                facts = decode(read[torch.tensor([index for index, _ in found], dtype=torch.long)], self.vocabulary)
                answer["evidence"] = [
                    Reason(fact=self._text(fact), share=float(share))
                    for fact, (_, share) in zip(facts, found, strict=True)
                ]
