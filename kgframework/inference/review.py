"""What checking and completing share: a graph's facts with their rows, and the facts behind a finding."""

import logging
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from kgframework.data.named import decode
from kgframework.data.readers.read import Part, Source, read
from kgframework.errors import UserError
from kgframework.facts import Facts
from kgframework.graph import KnowledgeGraph
from kgframework.inference.inputs import Listing, read_source
from kgframework.inference.probabilities import Judge, in_chunks
from kgframework.inference.questions import Question
from kgframework.keys import fact_keys
from kgframework.tensors import NONE, first_places

if TYPE_CHECKING:
    from kgframework.inference.predictor import Predictor

log = logging.getLogger(__name__)

REASONS, CELLS = 3, 5  # facts that are shown for a finding, and cells of each


class Review:
    """A predictor that can leave a fact out, and the `source` of its facts, which is None if the file is not at hand.

    A `listing` is read beside the predictor's own facts, and is then the source.
    """

    def __init__(self, predictor: "Predictor", listing: Listing | None, reading: dict[str, Any]) -> None:
        from kgframework.inference.load import pretrained

        source = _stored_source(predictor) if listing is None else read_source(listing, predictor.parser, **reading)
        if not predictor.model.chances:
            log.warning("This model cannot leave a fact out, so the pretrained witness reads its facts.")
            known = predictor.known_facts() if predictor.own_split else predictor.graph.facts
            predictor = pretrained(KnowledgeGraph(predictor.graph.vocabulary, known), predictor.device)
        if source and listing is not None:
            predictor = predictor.with_support(KnowledgeGraph(source.vocabulary, source.facts))
        self.read(predictor)
        self.source = source
        self.facts, self.stated, self.fact_of = predictor.graph.facts, predictor.graph.facts[:0], torch.arange(0)
        self.places: dict[int, tuple[Part, int]] = {}  # of the graph's facts: the first row that states each
        if source:  # `stated` are its facts under the graph's ids, and `fact_of` their numbers in the graph or NONE
            self.stated = KnowledgeGraph(source.vocabulary, source.facts).facts_in(self.vocabulary)
            self.fact_of = predictor.model_input.index.fact_with(fact_keys(self.stated))
            rows = [(part, row) for part in source.parts.values() for row in part.row.tolist()]
            self.places = dict(zip(self.fact_of.tolist()[::-1], rows[::-1], strict=True))
            self.places.pop(NONE, None)
        self.copies = self.fact_of[self.fact_of != NONE].bincount(minlength=len(self.facts)).clamp_min(1)
        self._tables: dict[Part, dict[int, list[str]]] = {}

    def read(self, predictor: "Predictor") -> None:
        self.predictor, self.vocabulary = predictor, predictor.graph.vocabulary

    @property
    def judge(self) -> Judge:
        assert self.predictor.judge
        return self.predictor.judge

    def table(self, part: Part) -> dict[int, list[str]]:
        return self._tables.get(part) or self._tables.setdefault(part, part.table())

    @cached_property
    def headers(self) -> dict[str, str]:
        """How the header spells each role."""
        reading = self.vocabulary.reading
        return self.vocabulary.relation_labels | {
            r: w for r, w in zip(reading.columns, reading.header, strict=False) if w
        }

    def role(self, role: int) -> str:
        return self.headers.get(name := self.vocabulary.roles[role], name)

    @cached_property
    def _examples(self) -> dict[tuple[int, int], int]:
        facts, counts = self.facts, self.predictor.model_input.index.role_counts
        slots = first_places(counts.of_slot)
        role, entity, fact = (column[slots].tolist() for column in (facts.role, facts.entity, facts.fact))
        return dict(zip(zip(role, entity, strict=True), fact, strict=True))

    def cell(self, role: int, entity: int, fact: int | None = None) -> tuple[Part, int, int] | None:
        """The file, row and column of a cell that holds just this entity: in `fact`, or in any."""
        part, row = self.places.get(self._examples.get((role, entity), NONE) if fact is None else fact, (None, 0))
        if part is None or (name := self.vocabulary.roles[role]) not in part.reading.columns:
            return None
        column, lists = part.reading.columns.index(name), part.reading.lists
        text = self.table(part)[row][column]
        whole = text.strip() == self.vocabulary.entities[entity] or not ("|" in text or (lists and lists in text))
        return (part, row, column) if whole and part.reading.columns.count(name) == 1 else None

    def spelled(self, role: int, entity: int, fact: int | None = None) -> str:
        """An entity as its column spells it, which for a number or a date may differ from its name."""
        if entity == NONE:
            return ""
        found = self.cell(role, entity, fact)
        return self.table(found[0])[found[1]][found[2]] if found else self.vocabulary.entities[entity]

    def texts(self, facts: Facts) -> list[str]:
        return [Question.of(fact).text(self.vocabulary) for fact in decode(facts, self.vocabulary)]

    def evidence(self, facts: Facts, slots: Tensor, without: Tensor) -> list[list[str]]:
        """The facts that speak for the entity in the slot of each of `facts`, which are one each, but for `without`."""
        judge, device = self.judge, self.predictor.device
        same = self.predictor.model_input.index.fact_with(fact_keys(facts))  # one that says so itself comes first
        found, left_out = [[fact] for fact in same.tolist()], same.where(same != NONE, without).to(device)
        placed, size = facts.to(device), judge.model.queries_per_chunk(judge.tables)
        for queries, chunk in in_chunks(placed, slots[facts.entity[slots] != NONE].to(device), size, "Finding reasons"):
            chances = judge.chances(queries, left_out[placed.fact[chunk]], placed.entity[chunk])
            assert chances.reasons
            row, fact, _ = chances.reasons(placed.entity[chunk], REASONS + 1)
            for number, reason in zip(placed.fact[chunk[row]].tolist(), fact.tolist(), strict=True):
                found[number].append(reason)
        kept = [
            [f for f in own if f not in (NONE, out)][:REASONS] for own, out in zip(found, without.tolist(), strict=True)
        ]
        reasons = decode(self.facts[torch.tensor([f for own in kept for f in own], dtype=torch.long)], self.vocabulary)
        asked = zip(kept, decode(facts, self.vocabulary), facts.role[slots].tolist(), strict=True)
        return [
            [self._reason(f, Question.of(next(reasons)), role, {*names}) for f in own]
            for own, (_, names), role in asked
        ]

    def _reason(self, fact: int, reason: Question, role: int, names: set[str]) -> str:
        """A long row is cut to the asked cell and the rarest cells that it shares with the finding."""
        asked, ids, cut = self.vocabulary.roles[role], self.vocabulary.entities.ids, len(reason.named) > CELLS
        if cut:
            order = sorted(reason.named, key=lambda c: (c[0] != asked, c[1] not in names, self._degrees[ids[c[1]]]))
            shared = sum(cell[0] == asked or cell[1] in names for cell in order)
            reason = reason._replace(named=tuple(order[: min(max(shared, 2), CELLS - 1)]))
        text = reason.text(self.vocabulary)
        row = f" in row {self.places[fact][1]}" if fact in self.places and self.is_one_file else ""
        return (f"{text[:-1]}, …)" if cut else text) + row

    @cached_property
    def _degrees(self) -> list[int]:
        return self.predictor.model_input.index.degree.tolist()

    @property
    def is_one_file(self) -> bool:
        return self.source is not None and len(self.source.parts) == 1


def _stored_source(predictor: "Predictor") -> Source | None:
    """model.pt holds no rows, so the file that it names is read again, if that still holds most of its facts."""
    options = dict(predictor.settings.get("dataset", {}))
    if predictor.source or "name" in options or not options.get("path"):
        return predictor.source
    path, unused = Path(str(options["path"])).expanduser(), ("_target_", "path", "valid", "test", "seed")
    with suppress(UserError):
        source = read(path, **{key: value for key, value in options.items() if key not in unused})
        stated = KnowledgeGraph(source.vocabulary, source.facts).facts_in(predictor.graph.vocabulary)
        if 2 * torch.isin(fact_keys(predictor.graph.facts), fact_keys(stated)).sum() > len(predictor.graph.facts):
            return source
    log.warning("The file of these facts has moved or changed, so their rows are not known. Name it after the run.")
    return None
