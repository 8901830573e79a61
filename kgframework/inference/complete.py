"""`kgf complete`: the empty cells of a table, and the likeliest facts that a graph lacks."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import torch
from torch import Tensor

from kgframework.data.named import Numbering, decode
from kgframework.data.readers.cells import MISSING
from kgframework.data.readers.read import Part
from kgframework.errors import UserError, unknown
from kgframework.facts import HIDDEN, OBJECT, SUBJECT, Facts
from kgframework.graph import KnowledgeGraph
from kgframework.index import Index
from kgframework.inference.findings import CELL_COLUMNS, Filled, Finding, Findings
from kgframework.inference.probabilities import Judge, further_answers, in_chunks
from kgframework.inference.questions import ASKED, Question
from kgframework.inference.review import Review
from kgframework.inference.twins import twins
from kgframework.keys import fact_keys
from kgframework.reading import LEFT_OUT
from kgframework.tensors import NONE, Groups, first_places, join, spans

LIKELY, FACTS = 0.5, 100  # by default, the least probability of a cell that is filled, and the facts that are listed
QUERIES, PER_FACT = 8000, 8  # that are asked of a graph at least, and for each fact that is wanted
ANSWERS, COMPANIONS = 8, 8  # that are kept of a query; roles that one role's players are thought to lack


def complete(review: Review, fill: str | Iterable[str] | None, top: int | None, least: float | None) -> Findings:
    vocabulary = review.vocabulary
    if isinstance(fill, str):
        fill = [fill] if fill.lower() in vocabulary.roles else fill.split(",")
    roles = None if fill is None else _roles([str(word).strip() for word in fill], review)
    columns = [role for role, name in enumerate(vocabulary.roles) if name in vocabulary.reading.columns]
    if roles and (vocabulary.is_table or {*roles} <= {*columns}):
        return fill_cells(review, roles, LIKELY if least is None else least)
    if not vocabulary.is_table:
        return missing_facts(review, roles, top or FACTS, least or 0)
    cells = sorted(fill_cells(review, columns, least or 0), key=lambda cell: -cell.probability)
    kept = [cell for cell in cells if cell.probability >= (least or 0)][: top or FACTS]
    return Findings(
        kept, [*CELL_COLUMNS, "fact"], f"The likeliest values of empty cells: {len(kept):,} of {len(cells):,}"
    )


def _roles(words: list[str], review: Review) -> list[int]:
    """A relation stands for its object."""
    vocabulary, parser = review.vocabulary, review.predictor.parser
    parser.parse([dict.fromkeys(words, ASKED)])  # refuses a column that is not modelled
    found = []
    for word in words:
        relation = parser.find(word, vocabulary.relations)
        names = parser.find(word, vocabulary.roles), f"{relation}_t", f"{relation}:1"
        if not (role := next((name for name in names if name in vocabulary.roles), None)):
            raise unknown("role", word, [*vocabulary.roles, *review.headers.values()])
        found.append(vocabulary.roles.ids[role])
    return list(dict.fromkeys(found))


# Tables


def fill_cells(review: Review, roles: list[int], least: float) -> Filled:
    """Each empty cell is predicted from the cells that its row has, and not from other guesses."""
    if not review.source or not review.is_one_file:
        raise UserError("Name the one file whose cells are to be filled: kgf complete SOURCE FILE.")
    [part], new = review.source.parts.values(), dict[str, float]()
    names, predictor = [review.vocabulary.roles[role] for role in roles], review.predictor
    for name in {*names} - {*part.reading.columns}:
        raise UserError(f"{part.rows.name} has no column {name!r}. Add an empty one.")
    blanks, questions = [], []
    for row, fact, known in _rows(review, part, new):
        for role, name in zip(roles, names, strict=True):
            if name not in dict(known.named):
                blanks.append((row, role, fact))
                questions.append(predictor.parser.fit(known._replace(named=(*known.named, (name, ASKED)))))
    if new:
        review.read(predictor.with_graph(predictor.graph.with_entities(new)))
    number = Numbering()
    asked = number(questions, hidden=ASKED)
    slots, asked = (
        (asked.entity == HIDDEN).nonzero()[:, 0],
        KnowledgeGraph(number.vocabulary, asked).facts_in(review.vocabulary),
    )
    without, device = torch.tensor([fact for *_, fact in blanks], dtype=torch.long), predictor.device
    best, chance = _likeliest(review.judge, asked.to(device), slots.to(device), without.to(device), review.copies)
    asked = replace(asked, entity=asked.entity.index_put((slots,), best))
    findings = [
        Finding(
            row=row, role=review.role(role), value=review.spelled(role, entity), probability=p, evidence=why, fact=text
        )
        for (row, role, _), entity, p, why, text in zip(
            blanks,
            best.tolist(),
            chance.tolist(),
            review.evidence(asked, slots, without),
            review.texts(asked),
            strict=True,
        )
    ]
    examples = [review.cell(role, entity) for (_, role, _), entity in zip(blanks, best.tolist(), strict=True)]
    columns = {review.role(role): part.reading.columns.index(name) for role, name in zip(roles, names, strict=True)}
    return Filled(findings, [cell and cell[1] for cell in examples], columns, part, least)


def _rows(review: Review, part: Part, new: dict[str, float]) -> Iterator[tuple[int, int, Question]]:
    """Each row with its fact in the graph or NONE, and its cells. Names that the graph lacks join `new`."""
    assert review.source
    parser, vocabulary, reading = review.predictor.parser, review.source.vocabulary, part.reading
    for entity in part.facts.entity[review.stated.entity == NONE].unique().tolist():
        new[vocabulary.entities[entity]] = torch.nan if vocabulary.values is None else float(vocabulary.values[entity])
    stated = zip(review.fact_of.tolist(), map(Question.of, decode(part.facts, vocabulary)), strict=True)
    facts, empty = (
        dict(zip(part.row.tolist(), stated, strict=True)),
        {"", *(MISSING if reading.missing is None else reading.missing)},
    )
    for row, line in review.table(part).items():
        if row in facts:
            yield row, facts[row][0], facts[row][1]
        elif row > reading.header_row and reading.table:  # a single cell makes no fact
            cells = [
                (r, w) for r, w in zip(reading.columns, line, strict=False) if r != LEFT_OUT and w.strip() not in empty
            ]
            if len(cells) == 1:
                named = [(role, parser.entity(word, role, new)) for role, word in parser.parse([dict(cells)]).named]
                yield row, NONE, Question(None, (), tuple(named))


def _likeliest(judge: Judge, asked: Facts, slots: Tensor, without: Tensor, copies: Tensor) -> tuple[Tensor, Tensor]:
    """The best value of its column for the hidden slot of each fact, and its probability.

    The values of the question's twins are counted, and the model's probabilities smooth the counts.
    """
    graph, parts = judge.graph, []
    for queries, chunk in in_chunks(asked, slots, judge.model.queries_per_chunk(judge.tables), "Filling"):
        chances = judge.chances(queries, without[asked.fact[chunk]])
        in_column = graph.index.role_counts.times(asked.role[chunk, None], chances.entity) > 0
        parts.append((asked.fact[chunk], chances.entity, chances.probability.where(in_column, -1)))
    if not parts:
        return slots.cpu(), torch.zeros(0)
    fact, listed, prior = (torch.cat(column).cpu() for column in zip(*parts, strict=True))
    listed, prior, asked, role = listed[fact.argsort()], prior[fact.argsort()], asked.to("cpu"), asked.role[slots].cpu()
    chance, place = prior.max(1)
    best = listed.gather(1, place[:, None]).squeeze(1)
    for one in role.unique().tolist():
        rows = (role == one).nonzero().squeeze(1)
        question, value, count, total, smoothing = twins(graph.facts.to("cpu"), copies, asked[rows], one)
        row = rows[question]
        own = (prior[row].clamp_min(0) * (listed[row] == value[:, None])).sum(1)
        theirs = ((count + smoothing * own) / (total + smoothing)).float()
        chance[row] *= (smoothing / (total + smoothing)).float()
        chance.scatter_reduce_(0, row, theirs, "amax")
        best[row[theirs == chance[row]]] = value[theirs == chance[row]]
    return best, chance.clamp_min(0)


# Graphs


def missing_facts(review: Review, roles: list[int] | None, top: int, least: float) -> Findings:
    """Only the most promising queries are asked, and of each only the model's shortlist is scored."""
    judge, device = review.judge, review.predictor.device
    asked, slots = _open_queries(review.predictor.model_input.index, roles, max(QUERIES, PER_FACT * top))
    parts, placed = [[slots[:0], slots[:0], torch.zeros(0)]], asked.to(device)
    for queries, chunk in in_chunks(placed, slots.to(device), judge.model.queries_per_chunk(judge.tables), "Searching"):
        chances = judge.chances(queries)
        stated = judge.graph.index.degree[chances.entity] > 0
        chance, place = (chances.unprompted * stated).topk(min(ANSWERS, stated.shape[1]))
        found = chunk[:, None].expand_as(place), chances.entity.gather(1, place), chance
        parts.append([column[chance > least].cpu() for column in found])
    slots, entity, chance = map(torch.cat, zip(*parts, strict=True))
    order = chance.argsort(descending=True, stable=True)
    facts, position, chance = asked[asked.fact[slots[order]]], asked.position[slots[order]], chance[order]
    facts.entity[facts.start + position] = entity[order]
    kept = first_places(fact_keys(facts).unique(return_inverse=True)[1])  # a fact can be found from any of its slots
    held_out = torch.stack([index.fact_with(fact_keys(facts)[kept]) != NONE for index in review.predictor.known]).any(0)
    facts = facts[kept := kept[~held_out][:top]]
    evidence = review.evidence(facts, facts.start + position[kept], torch.full_like(kept, NONE))
    findings = []
    for ((relation, _, kinds), names), text, p, why in zip(
        decode(facts, review.vocabulary), review.texts(facts), chance[kept].tolist(), evidence, strict=True
    ):
        triple = {"subject": names[kinds.index(SUBJECT)], "relation": relation, "object": names[kinds.index(OBJECT)]}
        findings.append(Finding(triple, fact=text, probability=p, evidence=why))
    columns = ["subject", "relation", "object", "fact", "probability", "evidence"]
    return Findings(findings, columns, f"Likely facts that the graph lacks: {len(findings):,}")


def _open_queries(index: Index, roles: list[int] | None, most: int) -> tuple[Facts, Tensor]:
    """Facts, and a slot to hide in each: known queries that may have a further answer, and pairs that nobody stated.

    A pair is asked for an entity that lacks a role which the players of one of its own roles often have.
    """
    facts, counts = index.facts, index.role_counts
    _, group, answers = index.known.key_of_slot.unique(return_inverse=True, return_counts=True)
    slots = first_places(group)
    promise = further_answers(index)[facts.role[slots], (answers[group[slots]] > 1).long()]

    one, other = join(counts.entity, counts.entity)
    pairs, together = (counts.role[one] * index.roles + counts.role[other]).unique(return_counts=True)
    share, order = (together / (counts.players(pairs // index.roles)[1] + 2)).sort(descending=True, stable=True)
    in_pair = (facts.arity == 2)[facts.fact].nonzero().squeeze(1)
    example = torch.full((index.roles,), NONE).scatter_reduce_(0, facts.role[in_pair], in_pair, "amax")
    share, pairs = share[usable := example[pairs[order] % index.roles] != NONE], pairs[order][usable]
    likeliest = Groups.of(pairs // index.roles, index.roles)
    player, place = spans(likeliest.start[counts.role], likeliest.count[counts.role].clamp_max(COMPANIONS))
    share, order = share[likeliest.members[place]].sort(descending=True, stable=True)
    entity, role = counts.entity[player[order]], pairs[likeliest.members[place[order]]] % index.roles
    first = first_places((role * index.entities + entity).unique(return_inverse=True)[1])
    first = first[counts.times(role[first], entity[first]) == 0]
    shown = example[role[first]]

    slots, promise = torch.cat([slots, shown + 1 - 2 * facts.position[shown]]), torch.cat([promise, share[first]])
    entity = torch.cat([torch.full_like(answers, NONE), entity[first]])
    order = promise.argsort(descending=True, stable=True)
    order = (order if roles is None else order[torch.isin(facts.role[slots[order]], torch.tensor(roles))])[:most]
    asked, position, entity = facts[facts.fact[slots[order]]], facts.position[slots[order]], entity[order]
    asked.entity[(asked.start + 1 - position)[entity != NONE]] = entity[entity != NONE]
    return asked, asked.start + position
