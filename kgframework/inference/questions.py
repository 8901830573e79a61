"""Questions as people write them, and how they map to the slots that a model was trained on."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

from kgframework.data.named import NamedFact, Signature, decode, from_record
from kgframework.data.readers.rows import as_name
from kgframework.data.values import name_of, value_of
from kgframework.errors import UserError, unknown
from kgframework.facts import QUALIFIER, Facts
from kgframework.names import Vocabulary
from kgframework.reading import ROW
from kgframework.tensors import first_places, scramble

ASKED = "?"

Fit = tuple[Signature, list[int]]  # and for each of its slots, which of a question's entities fills it


class Question(NamedTuple):
    """A fact as it was written. The relation, or one entity, may be ASKED."""

    relation: str | None  # None where the roles are to settle it
    ordered: tuple[str, ...]  # entities given by their place
    named: tuple[tuple[str, str], ...]  # (role, entity)

    @classmethod
    def of(cls, fact: NamedFact) -> "Question":
        """The plainest way to write a fact: by place where its roles are only places of its relation."""
        (relation, roles, kinds), entities = fact
        placed = 0 if _named_by_roles(relation, roles) else len(kinds) - kinds.count(QUALIFIER)
        return cls(relation, tuple(entities[:placed]), tuple(zip(roles[placed:], entities[placed:], strict=True)))

    @property
    def entities(self) -> tuple[str, ...]:
        return *self.ordered, *(entity for _, entity in self.named)

    def text(self, vocabulary: Vocabulary | None = None) -> str:
        """As in `award(Curie, ?, year=1903)`, with the vocabulary's display names."""
        labels, others = (vocabulary.labels, vocabulary.relation_labels) if vocabulary else ({}, {})
        words = [labels.get(entity, entity) for entity in self.ordered]
        words += [f"{others.get(role, role)}={labels.get(entity, entity)}" for role, entity in self.named]
        relation = "" if _named_by_roles(self.relation, [role for role, _ in self.named]) else self.relation or ""
        return f"{others.get(relation, relation)}({', '.join(words)})"


def _named_by_roles(relation: str | None, roles: Sequence[str]) -> bool:
    """Whether a relation's name says no more than its roles, as that of a table's row does."""
    return bool(roles) and relation in (ROW, "/".join(roles), "/".join(sorted(roles)))


class QueryParser:
    """Reads questions against the signatures (a relation with its roles) that some facts have."""

    def __init__(self, facts: Facts, vocabulary: Vocabulary, any_arity: bool = False) -> None:
        self.vocabulary, self.any_arity = vocabulary, any_arity
        key = scramble(facts.relation).index_add_(0, facts.fact, scramble(((facts.position + 1) << 32) + facts.role))
        examples = facts[first_places(key.unique(return_inverse=True)[1])]
        self.signatures = dict.fromkeys(signature for signature, _ in decode(examples, vocabulary))
        self._by_relation: dict[str, list[Signature]] = defaultdict(list)
        for signature in self.signatures:
            self._by_relation[signature.relation].append(signature)
        self._fitted: dict[tuple[Any, ...], list[Fit]] = {}

    def parse(self, parts: Iterable[Any]) -> Question:
        """Read words, lists of words and mappings from role to entity. The first plain word is the relation."""
        words: list[str] = []
        named: list[tuple[str, str]] = []
        for role, word in _flattened(parts):
            if pair := self._split(word) if role is None else (role, word):
                named += self._cells(*pair)
            else:
                words.append(word)
        if not words and not named:
            raise UserError("Give a relation and its entities, with '?' for the one to predict.")
        return Question(words[0] if words else None, tuple(words[1:]), tuple(named))

    def _cells(self, role: str, word: str) -> list[tuple[str, str]]:
        """A role and its word are read as a column and its cell were."""
        reading = self.vocabulary.reading
        if role.lower() in map(str.lower, (*reading.carried, *reading.ignore)):
            if word == ASKED:
                raise UserError(f"The column {role!r} is not modelled, so it cannot be asked about.")
            return []
        return [(role, name) for name in map(as_name, word.split(reading.lists) if reading.lists else [word]) if name]

    def _split(self, word: str) -> tuple[str, str] | None:
        """(role, entity) if `word` is `role=entity`. A name that holds '=' itself is left whole."""
        vocabulary = self.vocabulary
        if "=" not in word or word in vocabulary.entities or word in vocabulary.relations or self._labelled(word, None):
            return None
        pairs = [(word[:at].rstrip(), word[at + 1 :].lstrip()) for at, mark in enumerate(word) if mark == "="]
        with_role = (pair for pair in pairs if self.find(pair[0], vocabulary.roles) or not self._cells(*pair))
        mistyped = (pair for pair in pairs if pair[1] == ASKED or pair[1] in vocabulary.entities)
        return next(chain(with_role, mistyped), None)

    def fit(self, question: Question) -> NamedFact:
        """The fact that `question` means, in the order of slots that training saw. Entities are not looked up."""
        return self._filled(question, lambda: [self._fit(question)])[0]

    def every_fit(self, question: Question) -> list[NamedFact]:
        """The facts that a question for the relation could mean."""
        return self._filled(question, lambda: self._every_fit(question))

    def fit_if_known(self, signature: Signature) -> Fit | None:
        """The trained form of a signature from a file, unless it brings a new relation or role."""
        question, vocabulary = Question.of((signature, signature.roles)), self.vocabulary
        found = {role for role in signature.roles if self.find(role, vocabulary.roles)}
        needed = [role for role, _ in question.named] if signature.relation in vocabulary.relations else signature.roles
        with suppress(UserError):
            return self._fit(question) if found.issuperset(needed) else None
        return None

    def _filled(self, question: Question, find: Callable[[], list[Fit]]) -> list[NamedFact]:
        """Fits are looked for once for all questions of one shape."""
        entities = question.entities
        shape = question.relation, len(entities), *(role for role, _ in question.named)
        if shape not in self._fitted:
            self._fitted[shape] = find()
        return [(signature, [entities[index] for index in order]) for signature, order in self._fitted[shape]]

    def _every_fit(self, question: Question) -> list[Fit]:
        roles = self._roles(question)
        if fits := list(_fits(self.signatures, len(question.ordered), roles)):
            return fits
        having = f" and the roles {', '.join(roles)}" if roles else ""
        raise UserError(f"No relation has {len(question.entities)} entities{having}.")

    def _fit(self, question: Question) -> Fit:
        places, roles, arity = len(question.ordered), self._roles(question), len(question.entities)
        relation, relations = question.relation, self.vocabulary.relations
        if self.vocabulary.is_table and (row := self._row(relation, places, roles)):
            return row
        if relation not in relations and places == 2 and f"{relation}_h" in self.vocabulary.roles:
            # The predicate of a relation that is named by all its roles, as WikiPeople's are.
            relation, places, roles = None, 0, [f"{relation}_h", f"{relation}_t", *roles]
        elif relation is not None:
            unnamed = relation not in relations and _named_by_roles(relation, [role for role, _ in question.named])
            relation = None if unnamed else self.name("relation", relation, relations)
        signatures = list(self.signatures) if relation is None else self._by_relation[relation]
        meanings: dict[tuple[Any, ...], Fit] = {}
        for signature, order in _fits(signatures, places, roles):
            given = frozenset(zip(order, signature.roles, strict=True))
            meanings.setdefault((signature.relation, given), (signature, order))
        if len(meanings) == 1:
            return next(iter(meanings.values()))
        if meanings:
            options = _listed(signature for signature, _ in meanings.values())
            missing = "relation" if relation is None else "roles, as in role=entity"
            raise UserError(f"{question.text()} could mean {options}. Name the {missing}.")
        if statement := self._statement(relation, places, roles):
            trained = sorted({len(signature.roles) for signature in self.signatures})
            if arity not in trained and not self.any_arity:
                raise UserError(f"This model was trained on facts of {_either(trained)} entities, not {arity}.")
            return statement
        if relation is None:
            nearest = sorted(signatures, key=lambda signature: len(set(roles) ^ set(signature.roles)))
            raise UserError(f"No fact has just the roles {', '.join(roles)}. The nearest have {_listed(nearest)}.")
        arities = sorted({len(signature.roles) for signature in signatures})
        if arity in arities:
            raise UserError(f"{relation!r} does not have the roles {', '.join(roles)}. It has {_listed(signatures)}.")
        raise UserError(f"{relation!r} has {_either(arities)} entities, not {arity}: {_listed(signatures)}.")

    def _row(self, relation: str | None, places: int, roles: list[str]) -> Fit | None:
        """Any columns of a table make a row. In `prize/who/year`, the relation names those that are given by place."""
        spelled = (
            []
            if relation in (None, ROW)
            else [self.find(role, self.vocabulary.roles) for role in str(relation).split("/")]
        )
        if relation == ROW and places:
            spelled = [*sorted(self.vocabulary.roles)]
        by_place = [role for role in spelled if role and role not in roles]
        if None in spelled and relation in self.vocabulary.relations:
            return None
        if None in spelled or len(by_place) != places or places + len(roles) < 2:
            example = " ".join(f"{role}=..." for role in self.vocabulary.roles[:4])
            raise UserError(f"These facts are a table's rows. Name two or more of its columns, as in {example}")
        signature, order = from_record((role, str(index)) for index, role in enumerate(by_place + roles))
        return (signature, list(map(int, order))) if signature.relation == ROW else None

    def _statement(self, relation: str | None, places: int, roles: list[str]) -> Fit | None:
        """A triple may take any qualifiers, also in a mix that no known fact has."""
        unnamed = [role for role in (f"{relation}_h", f"{relation}_t") if role not in roles]
        if relation is not None and places != len(unnamed):
            return None
        try:
            signature, order = from_record((role, str(index)) for index, role in enumerate(unnamed[:places] + roles))
        except ValueError:
            return None
        main = signature.roles[:2]
        if relation not in (None, signature.relation) or main != (f"{signature.relation}_h", f"{signature.relation}_t"):
            return None
        is_triple = any(known.roles[:2] == main for known in self._by_relation[signature.relation])
        return (signature, list(map(int, order))) if is_triple else None

    def _roles(self, question: Question) -> list[str]:
        return [self.name("role", role, self.vocabulary.roles) for role, _ in question.named]

    def entity(self, word: str, role: str | None = None, new: dict[str, float] | None = None) -> str:
        """The entity that `word` names. In a role of numbers, or failing a name, any spelling of a value will do.

        If `new` is given, an unknown entity is entered there, with its value or NaN, and is no error.
        """
        vocabulary, value = self.vocabulary, None
        entity, numeric = vocabulary.entities.ids.get(word), role in vocabulary.reading.numbers
        is_id = entity is not None and vocabulary.values is not None and vocabulary.values[entity].isnan()
        if (entity is None or (is_id and numeric)) and (value := value_of(word, vocabulary.reading)):
            if name := name_of(value, vocabulary):
                return name
            if is_id and new is None and not vocabulary.reading.verbatim:
                raise UserError(f"No fact has {word} as a number, only as an id.")
        if new is not None and value and (numeric or value.unit) and not (is_id and vocabulary.reading.verbatim):
            name = f"{value.name}.0" if value.name in vocabulary.entities else value.name
            new[name] = value.number
            return name
        if new is not None and entity is None and not self._labelled(word, None):
            new[word] = math.nan
            return word
        return self.name("entity", word, vocabulary.entities)

    def name(self, what: str, word: str, names: Sequence[str]) -> str:
        """The one of `names` that `word` is, or is the display name of."""
        if found := self.find(word, names):
            return found
        if shared := self._labelled(word, names):
            raise UserError(f"{word!r} is the display name of {' and '.join(map(repr, shared))}. Give one of these.")
        shown = self.vocabulary.labels if names is self.vocabulary.entities else self.vocabulary.relation_labels
        labels = [label for name, label in shown.items() if name in names]
        raise unknown(what, word, [*names, *labels])

    def find(self, word: str, names: Sequence[str]) -> str | None:
        if word in names:
            return word
        if names is self.vocabulary.roles and word.lower() in names:  # a table's header is read in lower case
            return word.lower()
        found = self._labelled(word, names)
        return found[0] if len(found) == 1 else None

    def _labelled(self, word: str, names: Sequence[str] | None) -> list[str]:
        """The ones of `names`, or of the entities, whose display name is `word`."""
        if names is None or names is self.vocabulary.entities:
            return self._by_label[0].get(word, [])
        return [name for name in self._by_label[1].get(word, ()) if name in names]

    @cached_property
    def _by_label(self) -> list[dict[str, list[str]]]:
        found: list[dict[str, list[str]]] = [{}, {}]
        for names, labels in zip(found, (self.vocabulary.labels, self.vocabulary.relation_labels), strict=True):
            for name, label in labels.items():
                names.setdefault(label, []).append(name)
        return found


def _flattened(parts: Iterable[Any], role: str | None = None) -> Iterator[tuple[str | None, str]]:
    for part in parts:
        if isinstance(part, Mapping):
            for key, value in part.items():
                yield from _flattened([value], as_name(key))
        elif isinstance(part, list | tuple):
            yield from _flattened(part, role)
        else:
            yield role, as_name(part)


def _fits(signatures: Iterable[Signature], places: int, roles: list[str]) -> Iterator[Fit]:
    """The signatures with `roles` and `places` other slots."""
    for signature in signatures:
        if len(signature.roles) == places + len(roles):
            waiting: list[str | None] = list(roles)
            order, place = [], 0
            for role in signature.roles:
                if role in waiting:
                    order.append(places + waiting.index(role))
                    waiting[waiting.index(role)] = None
                else:
                    order.append(place)
                    place += 1
            if place == places:
                yield signature, order


def _listed(signatures: Iterable[Signature], most: int = 4) -> str:
    texts = [f"({', '.join(signature.roles)})" for signature in signatures]
    return " or ".join(texts[:most]) + (f" or {len(texts) - most} more" if len(texts) > most else "")


def _either(numbers: list[int]) -> str:
    *others, last = map(str, numbers)
    return f"{', '.join(others)} or {last}" if others else last
