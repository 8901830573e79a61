"""Answers by name: the entities for a '?', the relations that could join some entities, the score of a fact."""

import math
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from kgframework.data.named import NamedFact, Numbering, decode
from kgframework.data.splits import holding
from kgframework.errors import UserError
from kgframework.evaluation.columns import in_column
from kgframework.evaluation.whole_facts import fact_scores
from kgframework.facts import HIDDEN, Facts, Query
from kgframework.graph import KnowledgeGraph
from kgframework.inference.questions import ASKED, Question
from kgframework.inference.results import Answer, Answers, Reason
from kgframework.keys import fact_keys, filled_keys, query_keys
from kgframework.names import Vocabulary
from kgframework.tensors import NONE, join

if TYPE_CHECKING:
    from kgframework.inference.predictor import Predictor

COMPLETIONS = 32  # rows that lend their other cells to a question
GROUP = 64  # columns that `best_columns` passes over together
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
        asked, names, predictor = self._numbered(questions), self.vocabulary.entities, self.predictor
        ids = None if self.candidates is None else asked.entity.new_tensor([names.ids[n] for n in self.candidates])
        slots = (asked.entity == HIDDEN).nonzero().squeeze(1)
        slots = slots[(asked.arity * len(self.vocabulary.roles) + asked.role[slots]).argsort(stable=True)]
        answers = [Answers() for _ in questions]
        # A model that reads no graph knows only the sets of a table's columns that it was trained on.
        limited = self.vocabulary.is_table and not predictor.reads_support
        new = [limited and signature not in predictor.graph_parser.signatures for signature, _ in questions]
        is_new, size = (
            slots.new_tensor(new).bool()[asked.fact[slots]],
            predictor.model.queries_per_chunk(predictor.tables),
        )
        chunks = [(chunk, False) for chunk in slots[~is_new].split(size) if len(chunk)]  # like queries lie together
        for chunk, partial in chunks + [(slot[None], True) for slot in slots[is_new]]:
            for number, *row in zip(
                *(column.tolist() for column in self._best(asked, chunk, ids, partial)), strict=True
            ):
                answers[number] += [
                    Answer(entity=names[entity], score=score, known=known)
                    for entity, score, known in zip(*row, strict=True)
                    if score > -math.inf
                ]
        self._label(answers, self.vocabulary.labels)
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
        self._label(answers, self.vocabulary.relation_labels)
        return answers

    def facts(self, facts: list[NamedFact]) -> list[Answers]:
        return [
            Answers([] if known and self.hide_known else [Answer(fact=self._text(fact), score=score, known=known)])
            for fact, (score, known) in zip(facts, self._scored(facts), strict=True)
        ]

    def _best(
        self, asked: Facts, slots: Tensor, candidates: Tensor | None, partial: bool
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The numbers [B] of the questions that hide `slots`, then the best entities, scores and `known` [B, K]."""
        predictor, (queries, slots) = self.predictor, asked.queries(slots)
        scores = predictor.model.scores(
            predictor.tables, self._completed(queries[0]) if partial else queries, candidates
        )
        scores = scores.mean(0, keepdim=True) if partial else scores
        if candidates is None and self.vocabulary.is_table:
            scores = scores.masked_fill(~in_column(predictor.known, asked.role[slots], scores.shape[1]), -torch.inf)
        keys = torch.cat([query_keys(query) for query in queries])
        if candidates is None and len(predictor.absent_entities):
            scores = scores.index_fill(1, predictor.absent_entities, -torch.inf)
        for index in predictor.known if self.hide_known else ():
            row, column = (ids.to(keys.device) for ids in index.known.answers(keys.cpu()))
            if candidates is not None:
                place, column = join(column, candidates)
                row = row[place]
            scores = scores.contiguous()
            scores[row, column] = -torch.inf
        score, best = best_columns(scores, min(self.top, scores.shape[1]))
        entity = best if candidates is None else candidates[best]
        known = self._is_known(filled_keys(keys[:, None], asked.role[slots, None], entity))
        return asked.fact[slots], entity, _without_nan(score), known

    def _completed(self, query: Query) -> list[Query]:
        """The known rows that agree most with one question, with its cells written into them."""
        graph, query = self.predictor.graph.facts, query.to("cpu")
        cell = torch.full((len(self.vocabulary.roles),), HIDDEN - 1).index_copy_(0, query.role[0], query.entity[0])
        given = cell[graph.role]
        fit = torch.ones_like(graph.arity).index_add_(0, graph.fact, (given >= 0) * (1 + 2 * (given == graph.entity)))
        fit *= holding(graph, given == HIDDEN)
        rows = graph[(fit == fit.max()).nonzero().squeeze(1)[:COMPLETIONS]]
        given = cell[rows.role]
        queries, _ = replace(rows, entity=given.where(given >= 0, rows.entity)).queries(
            (given == HIDDEN).nonzero()[:, 0]
        )
        return [query.to(self.predictor.device) for query in queries]

    def _is_known(self, fact_keys: Tensor) -> Tensor:
        return torch.stack([index.fact_with(fact_keys.cpu()) != NONE for index in self.predictor.known]).any(0)

    def _scored(self, named: list[NamedFact]) -> list[tuple[float, bool]]:
        facts, predictor = self._numbered(named), self.predictor
        arities = predictor.model.schema.arities
        if not predictor.reads_support and (other := {*facts.arity.tolist()} - {*arities}):
            raise UserError(
                f"This model scores whole facts of {', '.join(map(str, arities))} entities, not {min(other)}."
            )
        scores = _without_nan(fact_scores(predictor.model, predictor.tables, facts))
        return list(zip(scores.tolist(), self._is_known(fact_keys(facts)).tolist(), strict=True))

    def _numbered(self, named: list[NamedFact]) -> Facts:
        number = Numbering()
        facts = number(named, hidden=ASKED)
        return KnowledgeGraph(number.vocabulary, facts).facts_in(self.vocabulary).to(self.predictor.device)

    def _text(self, fact: NamedFact) -> str:
        return Question.of(fact).text(self.vocabulary)

    def _label(self, answers: list[Answers], labels: dict[str, str]) -> None:
        if self.vocabulary.labels or self.vocabulary.relation_labels:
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


def best_columns(scores: Tensor, top: int) -> tuple[Tensor, Tensor]:
    """As `scores.topk(top)`, but faster on wide rows: only the `top` groups with the highest maxima are searched."""
    rows, columns = scores.shape
    groups = columns // GROUP
    if groups < 4 * top:
        return scores.topk(top)
    # A group is every `groups`-th column, since a maximum across rows of memory is vectorised.
    leaders = scores[:, : groups * GROUP].unflatten(1, (GROUP, groups)).amax(1).topk(top).indices
    members = leaders[:, :, None] + groups * torch.arange(GROUP, device=scores.device)
    rest = torch.arange(groups * GROUP, columns, device=scores.device).expand(rows, -1)
    searched = torch.cat([members.flatten(1), rest], dim=1)
    best, found = scores.gather(1, searched).topk(top)
    return best, searched.gather(1, found)


def _without_nan(scores: Tensor) -> Tensor:
    if scores.isnan().any():  # topk puts NaN first, so the best scores show any that there is
        raise UserError("The model gives NaN scores. Train it again with a lower recipe.lr.")
    return scores
