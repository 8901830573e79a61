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
WEIGHTS = 1.0, 0.1, 0.1, 0.1  # of a query's best answers in the fit
PULL = 2.0  # towards no change
BINS = 10


class Outcomes(NamedTuple):
    """[B, K] each, for the best new answers to some held-out queries, best first."""

    probability: Tensor
    right: Tensor


@torch.no_grad()
def outcomes(model: Model, split: Split, known: Facts, queries: int, calibration: Calibration) -> Outcomes:
    """An answer is right if it makes any `known` fact, just as no such answer counts against a filtered rank."""
    judge, facts = Judge(model.eval(), model.encode(split.graph), split.graph, calibration), split.facts
    slots, parts = shuffled(facts.slots, 0)[:queries].to(facts.entity.device), []
    for asked, _ in in_chunks(facts, slots, model.queries_per_chunk(judge.tables), "Calibrating"):
        chances, (keys, role) = judge.chances(asked), keys_and_roles(asked)
        best = chances.score.topk(min(len(WEIGHTS), chances.score.shape[1])).indices
        made = filled_keys(keys[:, None], role[:, None], chances.entity.gather(1, best))
        parts.append((chances.probability.gather(1, best).cpu(), made.cpu()))
    probability, made = map(torch.cat, zip(*parts, strict=True))
    return Outcomes(probability, torch.isin(made, fact_keys(known).cpu()) & (probability > 0))


def fitted(found: Outcomes) -> Calibration | None:
    """None if the queries are too few, or if a higher score was no likelier to be right."""
    weight = (torch.tensor(WEIGHTS)[: found.right.shape[1]] * (found.probability > 0)).flatten().double()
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


def calibrate(model: Model, valid: Split, known: Facts, queries: int, fit: bool) -> tuple[Calibration | None, Any]:
    """The calibration, and the `reliability` of the best answers under it. Either may be None."""
    found = outcomes(model, valid, known, min(queries, QUERIES), Calibration())
    calibration = fitted(found) if fit else None
    if calibration is None and not model.chances:
        return None, None
    return calibration, reliability((calibration or Calibration())(found.probability[:, 0]), found.right[:, 0])
