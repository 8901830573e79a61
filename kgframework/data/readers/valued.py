"""Which entities are values. The spellings of one value become one entity, and a number is kept apart from an id."""

import math
import re
from dataclasses import replace

import torch
from torch import Tensor

from kgframework.data.named import as_tensor
from kgframework.data.values import conventions, spelling, value_of
from kgframework.facts import QUALIFIER, SUBJECT, Facts
from kgframework.names import Names, Vocabulary
from kgframework.reading import ROW, Reading

NUMERIC = 0.8  # the share of a role's words that makes it one of numbers

# Columns whose names say that any number in them is a code, or that whole numbers are ids.
_CODE_NAME = re.compile("(code|zip|phone|isbn|sku|fips|version|:string)$", re.IGNORECASE)
_ID_WORDS = "id|uid|no|nr|key|index|idx|source|target|src|dst|head|tail|subject|object|node|user|item"
ID_NAME = re.compile(rf"(?i:(\b|_)({_ID_WORDS})\d?s?$|^(id_|unnamed|~)|number$|{_CODE_NAME.pattern})|[a-z]I[dD]s?$")
_NAME, _ID, _VALUE = range(3)  # what a word is in one slot
_FORMS = {None: 0, "code": 1, "whole": 2, "number": 3, "month": 3}  # all others are dates and literals


def valued(
    spelled: Vocabulary, facts: Facts, reading: Reading, notes: list[str], known: Vocabulary | None = None
) -> tuple[Vocabulary, Facts]:
    """From facts whose entities are spellings, to the final entities. Those of `known` keep their ids."""
    words = spelled.entities[:]
    forms = as_tensor([_FORMS.get(form, 4) for form in map(spelling, words)])
    use = facts.entity * 3
    if forms.any():
        form = forms[facts.entity]
        of_role = _uses(spelled, facts, form, reading, len(known.roles) if known else 0)
        use += torch.where(form == 4, _VALUE, of_role[facts.role] * (form > 1))
        numbers = (spelled.roles[role] for role in (of_role == _VALUE).nonzero().squeeze(1).tolist())
        reading = replace(reading, numbers=tuple(dict.fromkeys([*reading.numbers, *numbers])))
    used = (use.bincount() > 0).nonzero().squeeze(1)
    word_ids, uses = (used // 3).tolist(), (used % 3).tolist()
    names = [words[word] for word in word_ids]
    if reading.verbatim:
        uses = [_NAME if kind == _ID else kind for kind in uses]

    wanted = [at for at, kind in enumerate(uses) if kind == _VALUE]
    decimal_comma, day_first = conventions(names[at] for at in wanted)
    decimal_comma, day_first = (
        decimal_comma or reading.decimal_comma,
        reading.day_first if day_first is None else day_first,
    )
    reading = replace(reading, decimal_comma=decimal_comma, day_first=day_first)
    values = {at: value for at in wanted if (value := value_of(names[at], reading))}
    if unclear := [names[at] for at in wanted if at not in values and spelling(names[at]) == "year_last"]:
        notes.append(
            f"Dates such as {unclear[0]} may start with the day or the month, so they stay names. Write 2024-01-31."
        )

    old = known.entities[:] if known else []
    old_numbers = known.values.tolist() if known and known.values is not None else [math.nan] * len(old)
    if not reading.verbatim and (values or _ID in uses):
        names = [name.partition(".")[0] if kind == _ID else name for name, kind in zip(names, uses, strict=True)]
        of_values = {name for name, number in zip(old, old_numbers, strict=True) if not math.isnan(number)}
        names = [
            f"#{name}" if kind == _ID and name in of_values else name for name, kind in zip(names, uses, strict=True)
        ]
        asked = {value.number for value in values.values()}
        held = {name: value_of(name) for name, number in zip(old, old_numbers, strict=True) if number in asked}
        chosen = {value[:2]: name for name, value in held.items() if value}
        taken = {*old, *(name for at, name in enumerate(names) if at not in values)}
        for at, value in sorted(values.items(), key=lambda item: (len(item[1].name), item[1].name)):
            name = value.name
            while name in taken and not value.unit and value[:2] not in chosen:  # 7.0 beside airport 7
                name += "0" if "." in name else ".0"
            names[at] = chosen.setdefault(value[:2], name)

    ids = dict(known.entities.ids) if known else {}
    entity = as_tensor([ids.setdefault(name, len(ids)) for name in names])
    numbers_of = torch.tensor(old_numbers + [math.nan] * (len(ids) - len(old)), dtype=torch.float64)
    numbers_of[entity[list(values)]] = torch.tensor([value.number for value in values.values()], dtype=torch.float64)
    numbers_of[: len(old)] = torch.tensor(old_numbers, dtype=torch.float64)
    facts = replace(facts, entity=use.new_zeros(3 * len(words)).index_copy_(0, used, entity)[use])
    vocabulary = replace(known or spelled, entities=Names(ids), relations=spelled.relations, roles=spelled.roles)
    kept = replace(known.reading, numbers=reading.numbers) if known else reading
    return replace(vocabulary, values=None if numbers_of.isnan().all() else numbers_of, reading=kept), facts


def _uses(spelled: Vocabulary, facts: Facts, form: Tensor, reading: Reading, settled: int) -> Tensor:
    """[roles] What the numbers of each role are. The reading has settled it for the first roles."""
    roles = spelled.roles[:]
    if reading.format in ("rdf", "wikidata"):  # these quote what is not a value
        return torch.full((len(roles),), _VALUE)
    counts = (facts.role * 5 + form).bincount(minlength=5 * len(roles)).view(-1, 5)
    asked = facts.role[facts.entity == spelled.entities.ids.get("?", -1)].bincount(minlength=len(roles))
    numeric = (
        (counts[:, 2:].sum(1) >= NUMERIC * (counts.sum(1) - asked)) & (counts[:, 1] == 0) & (counts[:, 2:].sum(1) > 0)
    )
    whole = counts[:, 3:].sum(1) == 0

    # A subject is never a number. Where the subjects are numbered, so are the objects and the further places of tuples.
    in_graph = (facts.relation != spelled.relations.ids.get(ROW, -1))[facts.fact]
    subjects = in_graph & (facts.kind == SUBJECT)
    numbered = bool(subjects.any()) and bool(((form == 1) | (form == 2))[subjects].float().mean() > 0.5)
    placed = (
        facts.role[in_graph & (facts.kind != QUALIFIER) if numbered else subjects].bincount(minlength=len(roles)) > 0
    )
    headers = {word.lower(): word for word in reading.header}  # the letter case tells `FilmId` from `paid`
    names = [headers.get(role, role).removesuffix("_t") for role in roles]
    ends = {"from", "to"} if reading.table and {"from", "to"} <= {*roles} else set()
    years = all(len(spelled.entities[e]) > 3 for r in ends for e in facts.entity[facts.role == roles.index(r)].unique())
    ids = [
        ID_NAME.search(name) or (name.lower() in ends and not years) or (name.isdecimal() and numbered)
        for name in names
    ]
    is_id = ((placed | as_tensor(list(map(bool, ids))).bool()) & whole) | torch.tensor(
        [bool(_CODE_NAME.search(name)) for name in names], dtype=torch.bool
    )
    uses = torch.where(is_id, whole * _ID, _VALUE) * numeric
    was_value = as_tensor([role in reading.numbers for role in roles[:settled]]).bool()
    uses[:settled] = torch.where(was_value, _VALUE, (numeric & whole)[:settled] * _ID)
    return uses
