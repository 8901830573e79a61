"""The figures of docs/review.md that need only benchmarks: python experiments/probabilities.py RUN_OR_BENCHMARK...

A benchmark's name stands for the pretrained Witness with no calibration. CoDEx-S is also measured on its false triples.
"""

import sys

import pandas
import torch

from kgframework import KnowledgeGraph, Predictor, load
from kgframework.data.benchmarks.catalogue import BENCHMARKS
from kgframework.data.benchmarks.download import fetch
from kgframework.data.load import benchmark
from kgframework.inference.calibration import outcomes, reliability
from kgframework.inference.load import pretrained

QUERIES = 5000


def calibration_error(model):
    data = model.dataset
    found = outcomes(model.model, data.test, data.known, QUERIES)
    return reliability(found.said(model.calibration), found.right[:, 0])["error"]


def triples(split):
    """The true and then the false triples of a split, relation first, and which are true."""
    true, false = ((fetch("codex_s") / f"{split}{end}.txt").read_text().splitlines() for end in ("", "_negatives"))
    rows = [[relation, head, tail] for head, relation, tail in map(str.split, true + false)]
    return rows, torch.arange(len(rows)) < len(true)


def accuracy(model):
    """With the best threshold on valid for each relation, or for all if valid lacks that relation."""
    (valid, right), (test, truth) = triples("valid"), triples("test")
    said, asked = (torch.tensor([a[0].probability for a in model.predict_many(rows)]) for rows in (valid, test))

    def threshold(own):
        cuts = torch.cat([said[own], torch.tensor([0.0, 1.0])]).unique()
        cuts = (cuts[1:] + cuts[:-1]) / 2
        return cuts[((said[own] > cuts[:, None]) == right[own]).sum(1).argmax()]

    marks = {row[0]: torch.tensor([other[0] == row[0] for other in valid]) for row in {r[0]: r for r in test}.values()}
    cuts = {relation: threshold(own if own.any() else ~own) for relation, own in marks.items()}
    return float(((asked > torch.tensor([cuts[row[0]] for row in test])) == truth).float().mean())


def area(model):
    """The AUC of `check`, with the true and false test triples mixed into train."""
    rows, truth = triples("test")
    frame = pandas.DataFrame(rows, columns=["relation", "subject", "object"])
    found = {finding.row - 2: finding.probability for finding in model.check(frame, top=len(rows))}
    said = torch.tensor([found[row] for row in range(len(rows))])
    return float(((said[truth, None] - said[~truth]).sign().mean() + 1) / 2)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        data = benchmark(name) if name in BENCHMARKS else None
        model = Predictor(pretrained(KnowledgeGraph.of(data)).model, data) if data else load(name)
        print(name, f"calibration error {calibration_error(model):.3f}", flush=True)
        if model.settings.get("names", {}).get("dataset", name) == "codex_s":
            print(name, f"accuracy {accuracy(model):.3f}, AUC of check {area(model):.3f}", flush=True)
