"""A few held-out facts asked by name, to show what a model does."""

from typing import NamedTuple

import torch

from kgframework.data.named import decode
from kgframework.data.splits import shuffled
from kgframework.evaluation.ranks import filtered_rank
from kgframework.facts import Dataset, Split
from kgframework.index import KnownAnswers
from kgframework.inference.questions import ASKED, Question
from kgframework.keys import query_keys
from kgframework.models.base import Model


class Sample(NamedTuple):
    """All names are display names where the data has any."""

    question: str  # as in award(Curie, ?, 1903)
    truth: str
    rank: float  # of the truth, filtered
    answers: list[str]  # the best, without the question's other known answers


@torch.no_grad()
def sample_predictions(model: Model, dataset: Dataset, split: Split, count: int = 3, top: int = 3) -> list[Sample]:
    """`count` questions of `split`, drawn without regard to how they turn out. `split` is on the model's device."""
    facts, vocabulary = split.facts, dataset.vocabulary
    device = facts.entity.device
    queries, slots = facts.queries(shuffled(facts.slots, 0)[:count].to(device))
    scores, truth = model.eval().scores(model.encode(split.graph), queries), facts.entity[slots]
    known = dataset.known.to(device)
    index = KnownAnswers.of(known[torch.isin(known.relation, facts.relation[facts.fact[slots]])])
    row, other = index.answers(torch.cat([query_keys(query) for query in queries]))
    ranks = filtered_rank(scores.clone(), truth, (row, other), split.candidates)
    wrong = other != truth[row]
    scores[row[wrong], other[wrong]] = -torch.inf
    if split.candidates is not None:
        scores.masked_fill_(~split.candidates, -torch.inf)
    best = scores.topk(min(top, scores.shape[1]))

    def shown(name: str) -> str:
        return vocabulary.labels.get(name, name)

    samples = []
    for number, (signature, names) in enumerate(decode(facts[facts.fact[slots]], vocabulary)):
        place = int(facts.position[slots[number]])
        question = Question.of((signature, [*names[:place], ASKED, *names[place + 1 :]])).text(vocabulary)
        ids = best.indices[number][best.values[number] > -torch.inf].tolist()
        answers = [shown(vocabulary.entities[entity]) for entity in ids]
        samples.append(Sample(question, shown(names[place]), float(ranks[number]), answers))
    return samples
