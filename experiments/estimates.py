"""How well the pretrained witness estimates held-out numbers and dates: `python experiments/estimates.py hn_yg`."""

import argparse

import torch

from kgframework.data.load import benchmark
from kgframework.facts import Split
from kgframework.models.witness import Witness


@torch.no_grad()
def errors(model: Witness, split: Split) -> tuple[torch.Tensor, ...]:
    """For each value: its role, the estimate's error, that of the role's median, and if the interval holds."""
    facts, known, values = split.facts, split.graph.facts, split.graph.values
    tables, parts = model.encode(split.graph), []
    for chunk in values[facts.entity].isfinite().nonzero().squeeze(1).split(512):
        queries, slots = facts.queries(chunk)
        parts.append((slots, model.estimates(tables, queries)))
    slots, found = map(torch.cat, zip(*parts, strict=True))
    slots, (estimate, low, high) = slots[given := found[:, 0].isfinite()], found[given].T
    role, truth = facts.role[slots], values[facts.entity[slots]]
    roles, of_slot = role.unique(return_inverse=True)
    median = torch.stack([values[known.entity[known.role == one]].nanmedian() for one in roles])[of_slot]
    return role, (estimate - truth).abs(), (median - truth).abs(), (low <= truth) & (truth <= high)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    args = parser.parse_args()
    dataset = benchmark(args.dataset)
    role, ours, theirs, inside = errors(Witness(dataset.schema, embeddings=0, cases=0), getattr(dataset, args.split))
    print(f"{'role':<28}{'values':>8}{'median error':>14}{'of the median':>15}{'in interval':>13}")
    for one in role.unique().tolist():
        own = role == one
        errors_of = f"{ours[own].median():>14.4g}{theirs[own].median():>15.4g}"
        print(f"{dataset.vocabulary.roles[one]:<28}{int(own.sum()):>8}{errors_of}{inside[own].float().mean():>13.0%}")
    print(f"{'all':<28}{len(role):>8}{ours.median():>14.4g}{theirs.median():>15.4g}{inside.float().mean():>13.1%}")
