"""Fits a model's probabilities to held-out facts, and measures how well they hold."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from kgframework.data.splits import shuffled
from kgframework.facts import Facts, Split
from kgframework.inference.probabilities import Calibration, Judge, in_chunks, keys_and_roles
from kgframework.keys import fact_keys, filled_keys
from kgframework.models.base import Model

QUERIES, FEWEST = 3000, 50  # of valid, that are asked at most, and that a fit needs
WEIGHTS = 1.0, 0.03, 0.03, 0.03  # of a query's best answers in the fit
PULL = 2.0  # towards no change
BINS = 10


class Outcomes(NamedTuple):
    """[B, K] each, for the best new answers to some held-out queries, best first."""

    probability: Tensor
    right: Tensor
    room: Tensor | float = 1.0  # what known answers leave; it is a factor on the calibrated probability

    def said(self, calibration: Calibration | None) -> Tensor:
        """[B] The probability of each best answer, as a user is told it."""
        return ((calibration or Calibration())(self.probability) * self.room)[:, 0]


@torch.no_grad()
def outcomes(model: Model, split: Split, known: Facts, queries: int) -> Outcomes:
    """An answer is right if it makes any `known` fact, just as no such answer counts against a filtered rank."""
    judge, facts = Judge(model.eval(), model.encode(split.graph), split.graph, Calibration()), split.facts
    slots, parts = shuffled(facts.slots, 0)[:queries].to(facts.entity.device), []
    for asked, _ in in_chunks(facts, slots, model.queries_per_chunk(judge.tables), "Calibrating"):
        chances, (keys, role) = judge.chances(asked), keys_and_roles(asked)
        best = chances.score.topk(min(len(WEIGHTS), chances.score.shape[1])).indices
        made = filled_keys(keys[:, None], role[:, None], chances.entity.gather(1, best))
        room = judge.room(keys, role)[:, None]
        parts.append(((chances.probability.gather(1, best) / room).cpu(), made.cpu(), room.cpu()))
    probability, made, room = map(torch.cat, zip(*parts, strict=True))
    return Outcomes(probability, torch.isin(made, fact_keys(known).cpu()) & (probability > 0), room)


def fitted(found: Outcomes) -> Calibration | None:
    """None if the queries are too few, or if a higher score was no likelier to be right."""
    # A held-out query always has a further answer, so those that a known answer leaves no room for would mislead.
    counted = (found.probability > 0) & (found.room == 1)
    weight = (torch.tensor(WEIGHTS)[: found.right.shape[1]] * counted).flatten().double()
    terms, start = Calibration.terms(found.probability.flatten().double()), torch.tensor(Calibration()).double()
    best = logistic(terms, found.right.flatten().double(), weight, start)
    if best[1] < 0:  # it must rise throughout
        best = logistic(terms * start.new_tensor([1, 0, 1]), found.right.flatten().double(), weight, start)
        best[1] = 0
    return Calibration(*best.tolist()) if len(found.right) >= FEWEST and best[0] > 0 else None


def logistic(terms: Tensor, truth: Tensor, weight: Tensor, start: Tensor) -> Tensor:
    """The coefficients of a weighted logistic regression, pulled towards `start`. Newton's method, with short steps."""
    best = torch.zeros_like(start)
    for _ in range(50):
        p = (terms @ best).sigmoid()
        slope = terms.T @ (weight * (p - truth)) + PULL * (best - start)
        curvature = terms.T @ (terms * (weight * p * (1 - p))[:, None]) + PULL * torch.eye(len(best))
        best -= torch.linalg.solve(curvature, slope) / 2
    return best


def reliability(probability: Tensor, right: Tensor) -> dict[str, Any]:
    """The expected calibration error over bins of equal width, and each bin's mean probability and share of right."""
    bins = (probability * BINS).long().clamp_max(BINS - 1)
    count, said, came = (bins.bincount(x.double()) for x in (torch.ones_like(right), probability, right))
    rows = zip(count.tolist(), (said / count).tolist(), (came / count).tolist(), strict=True)
    table = [{"answers": int(n), "probability": p, "right": share} for n, p, share in rows if n]
    return {"error": float((said - came).abs().sum() / len(right)), "bins": table}


def calibrate(model: Model, valid: Split, known: Facts, queries: int) -> tuple[Calibration | None, Any]:
    """The calibration, and the `reliability` of the best answers under it. Either may be None."""
    found = outcomes(model, valid, known, min(queries, QUERIES))
    if (calibration := fitted(found)) is None and not model.chances:
        return None, None
    return calibration, reliability(found.said(calibration), found.right[:, 0])
