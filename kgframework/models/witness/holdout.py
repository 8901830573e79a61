"""Examples for the reranker: facts are held out of a graph and asked for, with the others as evidence."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as binary_loss

from kgframework.facts import Facts, Graph, Query
from kgframework.index import KnownAnswers
from kgframework.keys import query_keys
from kgframework.models.witness.evidence import OUT, Inputs, Shortlist
from kgframework.models.witness.reranker import Reranker, Verdict
from kgframework.terminal import progress

CHUNK, BATCH = 256, 128
CLOSED = 0.15  # as many more queries are asked that mostly have no answer
RATE, TUNING_RATE, DECAY = 6e-3, 3e-3, 0.1


@dataclass(frozen=True, eq=False)
class Examples(Inputs):
    answers: Tensor  # [B, K + 1] marks the held-out answers on the shortlist; the last column counts the others


def alone_in_joining(graph: Graph) -> Tensor:
    """[F] Marks the facts whose first two entities are together in no other fact."""
    facts = graph.facts
    return graph.index.links.between(facts.entity[facts.start], facts.entity[facts.start + 1])[1] == 1


def holdout_examples(
    graph: Graph, held: Facts, count: int, shortlist: Callable[[list[Query]], Shortlist]
) -> Iterator[Examples]:
    """Ask `count` slots of the facts `held`, which `graph` lacks.

    Some more queries mostly have no held-out answer, and show when to expect none. Half are those of the graph's own
    facts, and the others have an entity swapped at random.
    """
    if not (len(held) and len(graph.facts)):
        return
    device, truths = held.entity.device, KnownAnswers.of(held)
    slots = torch.randperm(held.slots)[:count].to(device)
    own = graph.facts[torch.randint(len(graph.facts), (round(CLOSED * len(slots)),)).to(device)]
    hidden, other = (torch.randint(2**31, (2, len(own))).to(device) % torch.stack([own.arity, own.arity - 1])).unbind()
    swapped = (own.start + (hidden + 1 + other) % own.arity)[::2]
    strangers = graph.facts.entity[torch.randint(graph.facts.slots, swapped.shape).to(device)]
    facts = Facts.cat([held, replace(own, entity=own.entity.index_put((swapped,), strangers))])
    slots = torch.cat([slots, held.slots + own.start + hidden])
    for chunk in progress(slots[facts.role[slots].argsort(stable=True)].split(CHUNK), "gathering evidence"):
        queries, _ = facts.queries(chunk)
        listed = shortlist(queries)
        row, answer = truths.answers(torch.cat([query_keys(query) for query in queries]))
        # An entity in no fact stands for a name that the graph lacks, which no shortlist could hold.
        found = (listed.entity[row] == answer[:, None]) & (graph.index.degree[answer] > 0)[:, None]
        found = torch.cat([found, ~found.any(1, keepdim=True)], dim=1).float()
        inputs = listed.inputs
        answers = torch.zeros_like(inputs.prior).index_add_(0, row, found)
        yield Examples(inputs.features.contiguous().half(), inputs.prior, inputs.rule_score, answers)


def reranker_loss(verdict: Verdict, examples: Examples) -> Tensor:
    """Cross-entropy over the shortlist, and that of the two probabilities if the reranker gives them."""
    answers, total = examples.answers, examples.answers.sum(1, keepdim=True)
    is_open = total > 0
    loss = -(verdict.log_p.float() * answers / total.clamp_min(1)).sum() / len(total)
    if verdict.open.requires_grad:
        weight = (is_open & (examples.prior[:, :-1] > OUT / 2)) / total.clamp_min(1) / len(total)
        loss = loss + 0.3 * binary_loss(verdict.true.float(), answers[:, :-1], weight, reduction="sum")
        loss = loss + 0.3 * binary_loss(verdict.open.float(), is_open.flatten().float())
    return loss


@torch.enable_grad()
def fit(reranker: Reranker, parts: list[Examples], epochs: int, pretrained: bool) -> None:
    """Fit the reranker to one graph. A `pretrained` one moves slowly, but for its blend with the embeddings."""
    if reranker.layers:
        reranker.tuned.fill_(True)
    if not parts:
        return
    examples = Examples.cat(parts)
    count, device = len(examples.answers), examples.answers.device
    if not pretrained:
        reranker.standardise(examples[torch.randperm(count)[:2048].to(device)])
    blend = [weight for name, weight in reranker.requires_grad_(True).named_parameters() if name == "blend"]
    others = [weight for name, weight in reranker.named_parameters() if name != "blend"]
    groups = [{"params": others}, {"params": blend, "lr": 0.02, "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups, TUNING_RATE if pretrained else RATE, weight_decay=DECAY, fused=True)  # type: ignore[arg-type]
    batches = [rows for _ in range(epochs) for rows in torch.randperm(count).to(device).split(BATCH)]
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(step / 10 + 0.1, 1 - step / len(batches)))
    for rows in progress(batches, "fitting the reranker"):
        batch = examples[rows]
        reranker_loss(reranker(batch), batch).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    reranker.requires_grad_(False)
