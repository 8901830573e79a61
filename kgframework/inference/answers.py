"""Answers by name: the entities for a '?', the relations that could join some entities, the score of a fact."""

import math
from dataclasses import dataclass, replace
from itertools import chain, islice, repeat
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from kgframework.data.named import NamedFact, Numbering, decode
from kgframework.data.splits import holding
from kgframework.data.values import written_like
from kgframework.errors import UserError
from kgframework.evaluation.columns import in_column
from kgframework.evaluation.whole_facts import comparable_scores, fact_scores
from kgframework.facts import HIDDEN, Facts, Query
from kgframework.graph import KnowledgeGraph
from kgframework.inference.probabilities import in_chunks, keys_and_roles, of_answers
from kgframework.inference.questions import ASKED, Question
from kgframework.inference.results import Answer, Answers, Reason
from kgframework.keys import fact_keys, filled_keys
from kgframework.models.base import Chances
from kgframework.names import Vocabulary
from kgframework.tensors import NONE, best_columns, find, join

if TYPE_CHECKING:
    from kgframework.inference.predictor import Predictor

COMPLETIONS = 32  # rows that lend their other cells to a question
FEW_ANSWERS, MANY_ENTITIES = 16, 8192  # so few answers among more entities are taken from a model's own shortlist
QUESTIONS_PER_CHUNK = 256  # of the questions for a relation, each of which makes a fact for every relation

Pair = tuple[Tensor, Tensor]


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
        answers = [Answers() for _ in questions]
        # A model that reads no graph knows only the sets of a table's columns that it was trained on.
        limited = self.vocabulary.is_table and not predictor.reads_support
        new = [limited and signature not in predictor.graph_parser.signatures for signature, _ in questions]
        is_new, size = (
            slots.new_tensor(new).bool()[asked.fact[slots]],
            predictor.model.queries_per_chunk(predictor.tables),
        )
        chunks = chain(
            zip(in_chunks(asked, slots[~is_new], size, "Answering"), repeat(False)),
            zip(in_chunks(asked, slots[is_new], 1, "Answering"), repeat(True)),
        )
        for (queries, chunk), partial in chunks:
            numbers, columns = asked.fact[chunk].tolist(), self._best(queries, ids, partial)
            for number, *row in zip(numbers, *(column.tolist() for column in columns), strict=True):
                found = (_answer(*each, entity=names[entity]) for entity, *each in zip(*row, strict=True))
                kept = [answer for answer in found if answer["score"] > -math.inf]
                answers[number] += sorted(kept, key=lambda answer: (-answer["score"], -answer.get("probability", 0)))
            self._add_estimates(queries, [answers[number] for number in numbers])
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
            scored = iter(self._scored([fact for options in chunk for fact in options], comparable=True))
            for options in chunk:
                best: dict[str, Answer] = {}
                for ((name, *_), _), (score, known, chance) in zip(options, islice(scored, len(options)), strict=True):
                    if name not in best or (known, score) > (best[name].known, best[name].score):
                        best[name] = _answer(score, known, chance, relation=name)
                kept = [a for name, a in best.items() if name in allowed and not (self.hide_known and a["known"])]
                answers.append(Answers(sorted(kept, key=lambda answer: -answer["score"])[: self.top]))
        self._label(answers, self.vocabulary.relation_labels)
        return answers

    def facts(self, facts: list[NamedFact]) -> list[Answers]:
        return [
            Answers([] if known and self.hide_known else [_answer(score, known, chance, fact=self._text(fact))])
            for fact, (score, known, chance) in zip(facts, self._scored(facts), strict=True)
        ]

    def _best(self, queries: list[Query], candidates: Tensor | None, partial: bool) -> tuple[Tensor, ...]:
        """[B, K] each: the best entities, their scores, `known`, and their probabilities or NaN."""
        predictor, judge = self.predictor, self.predictor.judge
        (keys, role), own = keys_and_roles(queries), predictor.model.chances is not None
        chances = judge.chances(queries) if judge and not partial else None
        few = candidates is None and self.top <= FEW_ANSWERS and len(self.vocabulary.entities) > MANY_ENTITIES
        if chances and own and few:
            score, entity = self._best_listed(chances, keys, role)
        else:
            if chances:
                scores = chances.all_scores()
                if own:
                    scores[predictor.placed_input.index.known.answers(keys)] = 0
                scores = scores if candidates is None else scores[:, candidates]
            else:
                asked = self._completed(queries[0]) if partial else queries
                scores = predictor.model.scores(predictor.tables, asked, candidates)
            score, entity = self._best_of_all(
                scores.mean(0, keepdim=True) if partial else scores, keys, role, candidates
            )
        filled = filled_keys(keys[:, None], role[:, None], entity)
        probability = torch.full_like(score, torch.nan)
        if judge and chances:
            probability, fact = of_answers(chances, entity, score), judge.graph.index.fact_with(filled)
            row, place = ((fact != NONE) & (score > -torch.inf)).nonzero().unbind(1)
            probability[row, place] = judge.of_known(judge.slots_with(keys[row], role[row], entity[row, place]))
        return entity, _without_nan(score), self._is_known(filled), probability

    def _best_of_all(self, scores: Tensor, keys: Tensor, role: Tensor, candidates: Tensor | None) -> Pair:
        predictor = self.predictor
        if candidates is None and self.vocabulary.is_table:
            scores = scores.masked_fill(~in_column(predictor.known, role, scores.shape[1]), -torch.inf)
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
        return score, best if candidates is None else candidates[best]

    def _best_listed(self, chances: Chances, keys: Tensor, role: Tensor) -> Pair:
        """The same from the answers that the graph holds and from the model's shortlist, with no row over all."""
        predictor, known = self.predictor, self.predictor.placed_input.index.known
        first, count = find(known.key, keys)
        place = torch.arange(self.top, device=keys.device)
        entity = torch.cat([known.answer[(first[:, None] + place) % len(known.key)], chances.entity], dim=1)
        scores = torch.cat([(place < count[:, None]).log(), chances.score], dim=1)
        allowed = ~torch.isin(entity, predictor.absent_entities)
        if self.vocabulary.is_table:
            times = [index.role_counts.times(role[:, None].cpu(), entity.cpu()) for index in predictor.known]
            allowed &= torch.stack(times).any(0).to(keys.device)
        if self.hide_known:
            allowed &= ~self._is_known(filled_keys(keys[:, None], role[:, None], entity)).to(keys.device)
        score, best = scores.masked_fill(~allowed, -torch.inf).topk(self.top)
        return score, entity.gather(1, best)

    def _add_estimates(self, queries: list[Query], answers: list[Answers]) -> None:
        """An estimate is written like the longest answer that is a value, so in the style of its column."""
        predictor, values, ids = self.predictor, self.vocabulary.values, self.vocabulary.entities.ids
        if values is None or not (predictor.model.chances and predictor.model.estimates):
            return
        for row, ends in zip(answers, predictor.model.estimates(predictor.tables, queries).tolist(), strict=True):
            like = (answer.entity for answer in row if values[ids[answer.entity]].isfinite())
            if all(map(math.isfinite, ends)) and (style := max(like, key=len, default=None)):
                estimate, *interval = (written_like(end, style) for end in ends)
                for answer in row:
                    answer.update(estimate=estimate, interval=interval)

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

    def _scored(self, named: list[NamedFact], comparable: bool = False) -> list[tuple[float, bool, float]]:
        facts, predictor = self._numbered(named), self.predictor
        arities = predictor.model.schema.arities
        if not predictor.reads_support and (other := {*facts.arity.tolist()} - {*arities}):
            raise UserError(
                f"This model scores whole facts of {', '.join(map(str, arities))} entities, not {min(other)}."
            )
        scores = chance = torch.full_like(facts.arity, torch.nan, dtype=torch.float32)
        if predictor.judge and (predictor.model.chances or not comparable):
            scores, chance = predictor.judge.of_facts(facts)
        if comparable:
            scores = comparable_scores(predictor.model, predictor.tables, predictor.placed_input, facts)
        elif not predictor.model.chances:
            scores = fact_scores(predictor.model, predictor.tables, facts)
        columns = _without_nan(scores), self._is_known(fact_keys(facts)), chance
        return list(zip(*(column.tolist() for column in columns), strict=True))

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
            raise UserError(
                "This model keeps no evidence to explain its answers with. Use model=witness, or a file of facts."
            )
        for slot, row in zip((asked.entity == HIDDEN).nonzero(), answers, strict=True):
            query = asked.queries(slot)[0][0]
            for answer in row:
                found = explain(self.predictor.tables, query, self.vocabulary.entities.ids[answer.entity])
                facts = decode(read[torch.tensor([index for index, _ in found], dtype=torch.long)], self.vocabulary)
                answer["evidence"] = [
                    Reason(fact=self._text(fact), share=float(share))
                    for fact, (_, share) in zip(facts, found, strict=True)
                ]


def _answer(score: float, known: bool, probability: float, **name: str) -> Answer:
    return Answer(name, score=score, known=known, **({} if math.isnan(probability) else {"probability": probability}))


def _without_nan(scores: Tensor) -> Tensor:
    if scores.isnan().any():  # topk puts NaN first, so the best scores show any that there is
        raise UserError("The model gives NaN scores. Train it again with a lower recipe.lr.")
    return scores
