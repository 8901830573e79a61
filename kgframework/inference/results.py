"""What a predictor returns: the dictionaries and lists that `--json` prints, with attributes and `to_frame`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kgframework.errors import UserError
from kgframework.files import write_csv
from kgframework.inference.questions import Question
from kgframework.names import Vocabulary
from kgframework.runs import METRICS, measured

if TYPE_CHECKING:
    from pandas import DataFrame

    from kgframework.evaluation.protocol import Evaluation


def frame(data: Any, columns: list[str] | None = None) -> "DataFrame":
    try:
        import pandas
    except ModuleNotFoundError:
        raise UserError("A data frame needs the optional dependency pandas: pip install pandas") from None
    return pandas.DataFrame(data, columns=columns)


class Record(dict[str, Any]):
    """A dictionary whose keys can also be read as attributes."""

    def __getattr__(self, key: str) -> Any:
        if key not in self:
            raise AttributeError(f"This {type(self).__name__} has no {key!r}. It has {', '.join(self)}.")
        return self[key]


class Reason(Record):
    fact: str
    share: float


class Answer(Record):
    entity: str  # an answer has one of `entity`, `relation` and `fact`, by the kind of its question
    relation: str
    fact: str
    score: float
    known: bool
    probability: float  # that the fact is true, if the model can tell
    estimate: str  # of the number or date that was asked for; the same on every answer to the question
    interval: list[str]  # its two ends, which hold the truth four times in five
    label: str  # if the data has display names
    evidence: list[Reason]  # with explain=True

    @property
    def name(self) -> str:
        return self.get("entity") or self.get("relation") or self.fact


class Answers(list[Answer]):
    """The answers to one question, best first. A bad question of a file has none, and an `error`."""

    error: str | None = None

    def to_frame(self) -> "DataFrame":
        return frame([{"rank": rank, **answer} for rank, answer in enumerate(self, 1)])


class AnswerLists(list[Answers]):
    """The answers to each of several questions."""

    def __init__(self, answers: Iterable[Answers], questions: list[Question], vocabulary: Vocabulary) -> None:
        super().__init__(answers)
        self._questions, self._vocabulary = questions, vocabulary

    @property
    def questions(self) -> list[str]:
        return [question.text(self._vocabulary) for question in self._questions]

    def to_frame(self) -> "DataFrame":
        return frame([{"number": n, "question": q, "rank": rank, **answer} for n, q, rank, answer in self._rows()])

    def write_csv(self, path: str | Path) -> None:
        present = {key for *_, answer in self._rows() for key in answer}
        further = [key for key in ("evidence", "probability", "estimate", "interval", "error") if key in present]

        def cells(answer: Answer) -> list[object]:
            evidence = "; ".join(f"{reason.share:.0%} {reason.fact}" for reason in answer.get("evidence", []))
            shown = answer | {"evidence": evidence, "interval": " to ".join(answer.get("interval", []))}
            name = None if "error" in answer else answer.name
            return [name, answer.get("label", name), *map(shown.get, ["score", "known", *further])]

        header = ["number", "question", "rank", "answer", "label", "score", "known", *further]
        write_csv(Path(path), header, ([*place, *cells(answer)] for *place, answer in self._rows()))

    def _rows(self) -> Iterator[tuple[int, str, int | None, Answer]]:
        for number, (question, answers) in enumerate(zip(self.questions, self, strict=True), 1):
            if answers.error:
                yield number, question, None, Answer(error=answers.error)
            yield from ((number, question, rank, answer) for rank, answer in enumerate(answers, 1))


class Metrics(Record):
    """The result of an evaluation, in the form of `result.json`."""

    protocol: str
    notes: list[str]
    test: dict[str, Any]

    def __init__(self, protocol: str, notes: Iterable[str], evaluation: "Evaluation") -> None:
        super().__init__(protocol=protocol, notes=list(notes), **evaluation.metrics)
        self._evaluation = evaluation

    def rows(self) -> list[dict[str, Any]]:
        """The table that `kgf evaluate` prints."""
        parts = measured(self)
        for breakdown, prefix in (("by_arity", "arity "), ("by_novelty", "")):
            parts |= {f"test, {prefix}{value}": part for value, part in self.test.get(breakdown, {}).items()}
        return [{"part": name, **{key: part[key] for key in (*METRICS, "queries")}} for name, part in parts.items()]

    def to_frame(self) -> "DataFrame":
        return frame(self.rows())

    def ranks(self) -> "DataFrame":
        return frame(self._evaluation.columns)

    def write_ranks(self, path: str | Path) -> None:
        self._evaluation.write_ranks(Path(path))
