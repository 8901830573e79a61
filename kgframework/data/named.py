"""Facts spelled with names, and their way to ids and back.

A named fact is a signature and its entities. The three builders raise ValueError with the form that they expect.
"""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import count, islice
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from kgframework.facts import FURTHER, HIDDEN, OBJECT, QUALIFIER, SUBJECT, Facts
from kgframework.names import Names, Vocabulary
from kgframework.reading import ROW

MAX_ARITY = 256  # the longest fact of the public benchmarks has 67 entities


class Signature(NamedTuple):
    """All of a fact but its entities."""

    relation: str
    roles: tuple[str, ...]
    kinds: tuple[int, ...]


NamedFact = tuple[Signature, Sequence[str]]


def from_tuple(cells: Sequence[str]) -> NamedFact:
    """A relation, then its entities. A relation such as `P512/P69_h/P69_t` names its own roles.

    >>> from_tuple(["award", "Curie", "Nobel", "1903"])[0].roles
    ('award:0', 'award:1', 'award:2')
    """
    return _tuple_signature(cells[0], len(cells) - 1), cells[1:]


def from_statement(cells: Sequence[str]) -> NamedFact:
    """Subject, relation, object, then a key and a value for each qualifier.

    >>> from_statement(["Curie", "award", "Nobel", "year", "1903"])[0].roles
    ('award_h', 'award_t', 'year')
    """
    if len(cells) < 3 or len(cells) % 2 == 0:
        raise ValueError(f"a statement has 3, 5, 7, ... cells, and this has {len(cells)}")
    return _statement_signature(*cells[1::2]), cells[::2]


def from_record(pairs: Iterable[tuple[str, str]], by_roles: bool = False) -> NamedFact:
    """(role, entity) pairs in any order. Roles `X_h` and `X_t` mark X as the relation, and come first.

    Other records are all of one relation, unless `by_roles` names it by their roles, as release 0.1.0 did.

    >>> signature, entities = from_record([("year", "1903"), ("winner", "Curie")])
    >>> signature.relation, entities
    ('row', ['Curie', '1903'])
    """
    pairs = list(pairs)
    signature, order = _record_signature(*(role for role, _ in pairs))
    if by_roles and signature.relation == ROW:
        signature = signature._replace(relation="/".join(signature.roles))
    return signature, [pairs[slot][1] for slot in order]


def _kinds(arity: int, rest: int) -> tuple[int, ...]:
    if not 2 <= arity <= MAX_ARITY:
        raise ValueError(f"a fact holds 2 to {MAX_ARITY} entities, and this holds {arity}")
    return SUBJECT, OBJECT, *[rest] * (arity - 2)


def _main_pair(roles: Sequence[str]) -> tuple[int, int] | None:
    """The slots of `X_h` and `X_t`, if the roles hold one such pair."""
    heads, tails = ([slot for slot, role in enumerate(roles) if role.endswith(mark)] for mark in ("_h", "_t"))
    if len(heads) == len(tails) == 1 and roles[heads[0]][:-2] == roles[tails[0]][:-2]:
        return heads[0], tails[0]
    return None


@lru_cache(2**16)
def _tuple_signature(relation: str, arity: int) -> Signature:
    kinds = _kinds(arity, FURTHER)
    roles = tuple(relation.split("/"))
    if pair := _main_pair(roles):
        if len(roles) != arity:
            raise ValueError(f"{relation!r} names {len(roles)} roles, and the fact holds {arity} entities")
        marked = dict(zip(pair, (SUBJECT, OBJECT), strict=True))
        return Signature(relation, roles, tuple(marked.get(slot, QUALIFIER) for slot in range(arity)))
    return Signature(relation, tuple(f"{relation}:{slot}" for slot in range(arity)), kinds)


@lru_cache(2**16)
def _statement_signature(relation: str, *keys: str) -> Signature:
    return Signature(relation, (f"{relation}_h", f"{relation}_t", *keys), _kinds(len(keys) + 2, QUALIFIER))


@lru_cache(2**16)
def _record_signature(*roles: str) -> tuple[Signature, list[int]]:
    kinds = _kinds(len(roles), QUALIFIER)
    order = sorted(range(len(roles)), key=roles.__getitem__)
    if pair := _main_pair(roles):
        order = [*pair, *(slot for slot in order if slot not in pair)]
    relation = roles[pair[0]][:-2] if pair else ROW
    return Signature(relation, tuple(roles[slot] for slot in order), kinds), order


class Numbering:
    """Turns named facts into `Facts`. Names keep their ids in `vocabulary`, and a new name gets the next free one."""

    def __init__(self, vocabulary: Vocabulary | None = None) -> None:
        known = vocabulary or Vocabulary(Names(), Names(), Names())
        self._entities, self._relations, self._roles = (
            defaultdict(count(len(names)).__next__, names.ids)
            for names in (known.entities, known.relations, known.roles)
        )
        self._known = known

    @property
    def vocabulary(self) -> Vocabulary:
        """Every name met so far."""
        entities, relations, roles = Names(self._entities), Names(self._relations), Names(self._roles)
        if (values := self._known.values) is not None:
            values = torch.cat([values, values.new_full((len(entities) - len(values),), torch.nan)])
        return replace(self._known, entities=entities, relations=relations, roles=roles, values=values)

    def __call__(self, facts: Iterable[NamedFact], hidden: str | None = None) -> Facts:
        """An entity spelled as `hidden` becomes HIDDEN."""
        entity_id = (
            self._entities.__getitem__
            if hidden is None
            else lambda name: HIDDEN if name == hidden else self._entities[name]
        )
        signatures: dict[Signature, int] = defaultdict(count().__next__)
        which, entity = array("q"), array("q")
        for signature, entities in facts:
            which.append(signatures[signature])
            entity.extend(map(entity_id, entities))
        return replace(self.blanks(list(signatures))[as_tensor(which)], entity=as_tensor(entity))

    def blanks(self, signatures: Sequence[Signature]) -> Facts:
        """A fact for each signature, whose entities are yet to be filled in."""
        role = as_tensor([self._roles[role] for signature in signatures for role in signature.roles])
        return Facts(
            relation=as_tensor([self._relations[signature.relation] for signature in signatures]),
            arity=as_tensor([len(signature.roles) for signature in signatures]),
            role=role,
            kind=as_tensor([kind for signature in signatures for kind in signature.kinds]),
            entity=torch.empty_like(role),
        )

    def entities(self, names: Iterable[str]) -> Tensor:
        return as_tensor(array("q", map(self._entities.__getitem__, names)))


def as_tensor(values: ArrayLike) -> Tensor:
    return torch.from_numpy(np.asarray(values, dtype=np.int64))


def as_sentence(fact: NamedFact, vocabulary: Vocabulary | None = None) -> str:
    """As in `award(Curie, Nobel, year=1903)`, with display names where the vocabulary has any."""
    (relation, roles, kinds), entities = fact
    labels, others = (vocabulary.labels, vocabulary.relation_labels) if vocabulary else ({}, {})
    words = (
        (f"{others.get(role, role)}=" if kind == QUALIFIER or relation == ROW else "") + labels.get(entity, entity)
        for role, kind, entity in zip(roles, kinds, entities, strict=True)
    )
    return f"{'' if relation == ROW else others.get(relation, relation)}({', '.join(words)})"


def decode(facts: Facts, vocabulary: Vocabulary) -> Iterator[NamedFact]:
    """The facts with their names again."""
    roles = map(vocabulary.roles.__getitem__, facts.role.tolist())
    entities = map(vocabulary.entities.__getitem__, facts.entity.tolist())
    kinds = iter(facts.kind.tolist())
    for relation, n in zip(facts.relation.tolist(), facts.arity.tolist(), strict=True):
        signature = Signature(vocabulary.relations[relation], tuple(islice(roles, n)), tuple(islice(kinds, n)))
        yield signature, list(islice(entities, n))
