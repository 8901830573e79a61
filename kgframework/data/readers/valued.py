"""Which entities are values. The spellings of one value become one entity, and a number is kept apart from an id."""

import math
import re
from dataclasses import replace

import torch
from torch import Tensor

from kgframework.data.named import as_tensor
from kgframework.data.values import Value, conventions, spelling, value_of
from kgframework.facts import QUALIFIER, SUBJECT, Facts
from kgframework.names import Names, Vocabulary
from kgframework.reading import ROW, Reading

NUMERIC = 0.6  # the share of a role's words that makes it one of numbers

# Roles whose names say that any number in them is a code, or that whole numbers are ids.
_CODE_NAME = re.compile("(code|zip|phone|isbn|sku|fips|version|:string)$", re.IGNORECASE)
_ID_WORDS = "id|uid|no|nr|key|index|idx|source|target|src|dst|head|tail|subject|object|node|user|item"
ID_NAME = re.compile(rf"(?i:(\b|_)({_ID_WORDS})\d?s?$|^(id_|unnamed|~)|number$|{_CODE_NAME.pattern})|[a-z]I[dD]s?$")

_TEXT, _CODE, _WHOLE, _NUMBER, _DATE = range(5)  # how a word is spelled. Typed literals count as dates do
_FORMS = {None: _TEXT, "code": _CODE, "whole": _WHOLE, "number": _NUMBER, "amount": _NUMBER, "month": _NUMBER}
_NAME, _ID, _VALUE = range(3)  # what it is in one slot


def valued(
    spelled: Vocabulary, facts: Facts, reading: Reading, notes: list[str], known: Vocabulary | None = None
) -> tuple[Vocabulary, Facts]:
    """From facts whose entities are spellings, to the final entities. Those of `known` keep their ids."""
    words, old = spelled.entities[:], known or Vocabulary(Names(), Names(), Names())
    forms, use = as_tensor([_FORMS.get(form, _DATE) for form in map(spelling, words)]), facts.entity * 3
    if forms.any():
        form = forms[facts.entity]
        of_role = _uses(spelled, facts, form, reading, len(old.roles))
        use += torch.where(form == _DATE, _VALUE, of_role[facts.role] * (form >= _WHOLE))
        roles = (spelled.roles[role] for role in (of_role == _VALUE).nonzero().squeeze(1).tolist())
        reading = replace(reading, numbers=tuple(dict.fromkeys([*reading.numbers, *roles])))
        odd = {words[word] for word in facts.entity[(of_role[facts.role] == _VALUE) & (form == _TEXT)].tolist()} - {"?"}
        if odd and not reading.verbatim and reading.format not in ("rdf", "wikidata"):
            notes.append(
                f"{len(odd):,} words among numbers or dates are neither, and stay names, as {min(odd)!r} does."
            )
    used = (use.bincount() > 0).nonzero().squeeze(1)
    names = [words[word] for word in (used // 3).tolist()]
    ids, numbers = ((used % 3 == kind).nonzero().squeeze(1).tolist() for kind in (_ID, _VALUE))

    reading = conventions((names[at] for at in numbers), reading)
    values = {at: value for at in numbers if (value := value_of(names[at], reading))}
    if unclear := next((names[at] for at in numbers if at not in values and spelling(names[at]) == "year_last"), None):
        notes.append(f"Dates such as {unclear} may start with the day or the month, so they stay names.")
    old_numbers = [math.nan] * len(old.entities) if old.values is None else old.values.tolist()
    if (ids or values) and not reading.verbatim:
        _rename(names, ids, values, dict(zip(old.entities[:], old_numbers, strict=True)))

    entities = dict(old.entities.ids)
    entity = as_tensor([entities.setdefault(name, len(entities)) for name in names])
    number = torch.full((len(entities),), torch.nan, dtype=torch.float64)
    number[entity[list(values)]] = number.new_tensor([value.number for value in values.values()])
    number[: len(old_numbers)] = number.new_tensor(old_numbers)
    vocabulary = replace(old, entities=Names(entities), relations=spelled.relations, roles=spelled.roles)
    reading = replace(known.reading, numbers=reading.numbers) if known else reading
    facts = replace(facts, entity=use.new_zeros(3 * len(words)).index_copy_(0, used, entity)[use])
    return replace(vocabulary, values=None if number.isnan().all() else number, reading=reading), facts


def _rename(names: list[str], ids: list[int], values: dict[int, Value], old: dict[str, float]) -> None:
    """A value is named by its shortest spelling, or 7.0 if an id is named 7. An id that comes later is named #7."""
    for at in ids:
        name = names[at].partition(".")[0]
        names[at] = name if math.isnan(old.get(name, math.nan)) else f"#{name}"
    numbers = {value.number for value in values.values()}
    chosen = {value[:2]: name for name, number in old.items() if number in numbers and (value := value_of(name))}
    taken = {*old, *(name for at, name in enumerate(names) if at not in values)}
    for at, (number, unit, name) in sorted(values.items(), key=lambda item: (len(item[1].name), item[1].name)):
        while name in taken and not unit:
            name += "0" if "." in name else ".0"
        names[at] = chosen.setdefault((number, unit), name)


def _uses(spelled: Vocabulary, facts: Facts, form: Tensor, reading: Reading, settled: int) -> Tensor:
    """[roles] What the numbers of each role are. The reading has settled it for the first roles."""
    roles, words = spelled.roles[:], spelled.entities
    counts = (facts.role * 5 + form)[facts.entity != words.ids.get("?", -1)].bincount(minlength=5 * len(roles))
    texts, codes, wholes, others, dates = counts.view(-1, 5).T
    if reading.format in ("rdf", "wikidata"):  # these quote what is not a value
        return (wholes + others + dates > 0) * _VALUE
    numeric, whole = (wholes + others + dates > texts * NUMERIC / (1 - NUMERIC) - 0.5), others + dates == 0
    numeric &= (codes == 0) & (wholes + others + dates > 0)

    # A subject is never a number. Where the subjects are numbered, so are the objects and the further places of tuples.
    in_graph = (facts.relation != spelled.relations.ids.get(ROW, -1))[facts.fact]
    subjects = in_graph & (facts.kind == SUBJECT)
    numbered = bool(((form == _CODE) | (form == _WHOLE))[subjects].float().mean() > 0.5)
    placed = in_graph & (facts.kind != QUALIFIER) if numbered else subjects
    is_id = facts.role[placed].bincount(minlength=len(roles)) > 0
    if reading.table and {"from", "to"} <= {*roles}:  # these are years, or the two ends of an edge
        ends = as_tensor([roles.index("from"), roles.index("to")])
        is_id[ends] = any(len(words[word]) < 4 for word in facts.entity[torch.isin(facts.role, ends)].unique().tolist())
    headers = {word.lower(): word for word in reading.header}  # the letter case tells `FilmId` from `paid`
    names = [headers.get(role, role).removesuffix("_t") for role in roles]
    is_id |= as_tensor([bool(ID_NAME.search(name)) or (numbered and name.isdecimal()) for name in names]).bool()
    is_code = as_tensor([bool(_CODE_NAME.search(name)) for name in names]).bool()
    is_value = numeric & ~is_code & ~(is_id & whole)
    is_value[:settled] = as_tensor([role in reading.numbers for role in roles[:settled]]).bool()
    return torch.where(is_value, _VALUE, (numeric & whole) * _ID)
