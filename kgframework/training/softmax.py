"""The softmax losses: over all entities, or over a sample that a whole batch shares."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from kgframework.facts import HIDDEN, Batch
from kgframework.kernels import linear
from kgframework.models.base import Model, ProductModel
from kgframework.models.tables import Tables
from kgframework.recipe import Recipe
from kgframework.tensors import NONE, locate

Pairs = tuple[Tensor, Tensor]  # rows and columns

ROUND = 256  # a sample is padded to a multiple of this, since a CPU compiles its product anew for every new shape


def _loss_and_gradient(logits: Tensor, targets: Pairs, spread: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    """The mean cross-entropy of the `targets`; its gradient, written over `logits`; and a factor for each row of that.

    `spread` [C] is the label smoothing that each column gets. A row's factor is left for the caller to apply where it
    is cheapest, so that the B × C matrix is passed over as seldom as possible.
    """
    row, _ = targets
    answers = torch.zeros(len(logits), device=row.device).index_add_(0, row, torch.ones_like(row, dtype=torch.float32))
    loss, on_answers = torch.zeros((), device=row.device), torch.ones((), device=row.device)
    if spread is not None:
        on_answers = 1 - spread.sum()
        loss = ((1 - on_answers) * logits[targets] - (logits @ spread.to(logits.dtype))[row]).float().mean()
    gradient = torch.softmax(logits, dim=1, out=logits)
    loss = loss - gradient[targets].float().clamp_min(1e-37).log().mean()
    if spread is not None:
        gradient -= spread.to(logits.dtype)
    gradient.index_put_(targets, (-on_answers / answers[row]).to(logits.dtype), accumulate=True)
    return loss, gradient, (answers / len(row))[:, None]


class _ProductCrossEntropy(torch.autograd.Function):
    """Product, softmax and loss in one B × C buffer, which is three matrix products and little else."""

    @staticmethod
    def forward(
        ctx: Any,
        query: Tensor,
        keys: Tensor,
        bias: Tensor,
        targets: Pairs,
        spread: Tensor | None,
        shift: tuple[Pairs, Tensor] | None,
        dtype: torch.dtype,
    ) -> Tensor:
        with torch.autocast(query.device.type, enabled=False):
            query, keys = query.to(dtype), keys.to(dtype)
            logits = linear(query, keys).add_(bias.to(dtype))
            if shift is not None:
                logits[shift[0]] += shift[1].to(dtype)
            loss, gradient, factor = _loss_and_gradient(logits, targets, spread)
        ctx.save_for_backward(query, keys, gradient, factor)
        return loss

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        query, keys, gradient, factor = ctx.saved_tensors
        factor = (factor * upstream).to(query.dtype)
        with torch.autocast(query.device.type, enabled=False):
            of_query, of_keys = linear(gradient, keys.T) * factor, linear(gradient.T, (query * factor).T)
            of_bias = (factor.T @ gradient).squeeze(0) if ctx.needs_input_grad[2] else None
        return of_query, of_keys, of_bias, None, None, None, None


def cross_entropy(logits: Tensor, targets: Pairs, spread: Tensor | None = None) -> Tensor:
    """The mean of -log softmax(logits) at the `targets`, of which `spread` [C] is moved to each column."""
    log_p = logits.float().log_softmax(1)
    if spread is None:
        return -log_p[targets].mean()
    return -((1 - spread.sum()) * log_p[targets] + (log_p * spread).sum(1)[targets[0]]).mean()


def _softmax(
    model: Model,
    tables: Tables,
    batch: Batch,
    targets: Pairs,
    spread: Tensor | None,
    candidates: Tensor | None = None,
    offset: Tensor | None = None,
    shift: tuple[Pairs, Tensor] | None = None,
) -> Tensor:
    """Cross-entropy over `candidates`, whose logits get an `offset` [C] in every row and a `shift` at some pairs."""
    if not isinstance(model, ProductModel):
        logits = model.scores(tables, batch.queries, candidates).float()
        if offset is not None and shift is not None:
            logits = logits + offset.repeat(len(logits), 1).index_put_(shift[0], offset[shift[0][1]] + shift[1])
        return cross_entropy(logits, targets, spread)
    products, bias = model.products(tables, batch.queries, candidates), tables.biases(candidates)
    _, query, keys = products[0]
    bias = keys.new_zeros(len(keys)) if bias is None else bias
    bias, device = bias if offset is None else bias + offset, query.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else query.dtype
    if len(products) == 1:
        return _ProductCrossEntropy.apply(query, keys, bias, targets, spread, shift, dtype)
    losses = []
    for rows, query, keys in products:
        own, _ = _within(rows, targets, targets[1])
        loss = _ProductCrossEntropy.apply(query, keys, bias, own, spread, shift and _within(rows, *shift), dtype)
        losses.append(loss * len(own[0]) / len(targets[0]))
    return torch.stack(losses).sum()


def _within(rows: Tensor, pairs: Pairs, values: Tensor) -> tuple[Pairs, Tensor]:
    """Those of the `pairs` that lie in some `rows`, which are numbered anew, and their `values`."""
    place = locate(rows, pairs[0])
    kept = place != NONE
    return (place[kept], pairs[1][kept]), values[kept]


def full_softmax(model: Model, tables: Tables, batch: Batch, recipe: Recipe) -> Tensor:
    """-log softmax over all entities, averaged over the batch's answers."""
    entities = len(tables.entity)
    spread = torch.full((entities,), recipe.smoothing / entities, device=batch.answer.device)
    return _softmax(model, tables, batch, (batch.answer_row, batch.answer), spread if recipe.smoothing else None)


def sampled_softmax(model: Model, tables: Tables, batch: Batch, recipe: Recipe) -> Tensor:
    """The same over the batch's own entities and `recipe.negatives` uniform ones, whatever the number of entities.

    A candidate that is present with probability π stands for 1/π entities like it, so log π is taken off its logit
    and the softmax's denominator is unbiased. A row's own entities are always present, and get no such correction.
    """
    entities, device = len(tables.entity), batch.answer.device
    shown = torch.cat([query.entity.flatten() for query in batch.queries])
    arities = torch.cat([query.hidden_slot.new_full((len(query),), query.arity) for query in batch.queries])
    visible = shown != HIDDEN
    own_row = torch.cat([batch.answer_row, torch.repeat_interleave(arities)[visible]])
    drawn = torch.randint(entities, (recipe.negatives,), device=device)
    candidates, column = torch.cat([batch.answer, shown[visible], drawn]).unique(return_inverse=True)

    facts = batch.graph.facts
    expected = batch.graph.index.degree[candidates] * (len(own_row) / facts.slots) + recipe.negatives / entities
    present = -torch.expm1(-expected)
    spread = recipe.smoothing / present / present.reciprocal().sum() if recipe.smoothing else None
    own = own_row, column[: len(own_row)]
    targets = batch.answer_row, column[: len(batch.answer)]
    padding = 0, -len(candidates) % ROUND if isinstance(model, ProductModel) else 0  # others pay dearly for a column
    candidates = torch.cat([candidates, candidates[:1].expand(padding[1])])
    offset, spread = pad(-present.log(), padding, value=-1e4), None if spread is None else pad(spread, padding)
    return _softmax(model, tables, batch, targets, spread, candidates, offset, (own, present.log()[own[1]]))
