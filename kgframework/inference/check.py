"""`kgf check`: the known facts that are likeliest to be wrong."""

from dataclasses import replace

import torch

from kgframework.inference.findings import Finding, Findings
from kgframework.inference.review import Review
from kgframework.inference.suspects import signs, wrongness
from kgframework.tensors import NONE

DOUBT = 0.1  # unless a number of suspects is asked for, one is listed if it is at least this likely to be wrong
COLUMNS = ["row", "role", "value", "probability", "suggestion", "suggestion_probability", "evidence"]


def check(review: Review, top: int | None, stated_only: bool) -> Findings:
    """A finding for each suspect slot, worst first. `stated_only` leaves out the facts that the source lacks."""
    facts, device = review.facts, review.predictor.device
    slots = torch.arange(facts.slots)[torch.isin(facts.fact, review.fact_of) | (not stated_only)]
    checked = len(facts.fact[slots].unique())
    found = signs(review.judge, review.vocabulary.entities, slots.to(device), review.copies.to(device))
    wrong, rival, share, blame = wrongness(found), found.rival.cpu(), found.share.cpu(), found.blame.cpu()

    first = ((facts.arity[facts.fact[slots]] == 2) & (facts.position[slots] == 0)).nonzero().squeeze(1)
    wrong[first] = wrong[first + 1] = (wrong[first] + wrong[first + 1]) / 2
    wrong[first + (blame[first] > blame[first + 1])] = -1  # a triple is listed once
    order = wrong.argsort(descending=True, stable=True)
    order = order[(wrong[order] >= 0) if top else (wrong[order] >= DOUBT) & (rival[order] != NONE)][:top]

    slots, rival = slots[order], rival[order]
    suspects = facts[fact := facts.fact[slots]]
    places = suspects.start + facts.position[slots]
    evidence = review.evidence(replace(suspects, entity=suspects.entity.index_put((places,), rival)), places, fact)
    numbers = fact, facts.role[slots], facts.entity[slots], 1 - wrong[order], rival, share[order] * wrong[order]
    findings = []
    for (number, role, value, right, other, chance), text, reasons in zip(
        zip(*(column.tolist() for column in numbers), strict=True), review.texts(suspects), evidence, strict=True
    ):
        part, row = review.places.get(number, (None, None))
        cells = row, review.role(role), review.spelled(role, value, number), right, review.spelled(role, other), chance
        file = {} if review.is_one_file else {"file": part and part.rows.name}
        findings.append(Finding(zip(COLUMNS, [*cells, reasons], strict=True), fact=text, **file))
    placed = review.is_one_file and all(finding.row for finding in findings)
    columns = COLUMNS + ["fact"] * (not placed) + ["file"] * (review.source is not None and not review.is_one_file)
    return Findings(findings, columns, f"Suspects: {len(findings):,}, among {checked:,} facts")
