"""Optimisers and learning-rate schedules."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, distributed, nn, optim

from kgframework.models.tables import Lookup
from kgframework.recipe import Recipe


class RowAdam(optim.AdamW):
    """AdamW, except that its second group, tables with row-sparse gradients, costs only the rows a step has read.

    A row has one second moment and no momentum. The decay that it missed while idle is made up when it is next read,
    so it moves about as far as under dense Adam and the same learning rate serves both.
    """

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        for table in self.param_groups[1]["params"]:
            assert table.grad is not None
            self._update(table, *_averaged_rows(table.grad), self.param_groups[1])
            table.grad = None
        super().step()
        return loss

    @torch.no_grad()
    def _update(self, table: Tensor, rows: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state, beta = self.state[table], group["betas"][1]
        if not state:
            state.update(step=table.new_zeros(()), moment=table.new_zeros(len(table)), read=table.new_zeros(len(table)))
        step = state["step"].add_(1)
        idle = step - state["read"][rows]
        moment = state["moment"][rows] * beta**idle + (1 - beta) * gradient.norm(dim=1).square() / table.shape[1]
        state["moment"][rows], state["read"][rows] = moment, step
        size = group["lr"] / ((moment / (1 - beta**step)).sqrt() + group["eps"])
        vectors = table.index_select(0, rows)
        if group["weight_decay"]:
            vectors *= ((1 - group["lr"] * group["weight_decay"]) ** idle)[:, None]
        table.index_copy_(0, rows, vectors.addcmul_(gradient, size[:, None], value=-1))


def _averaged_rows(gradient: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct rows of a gradient, and their values averaged over the processes."""
    gradient = gradient.to_sparse(1)  # it is dense if the model has read the whole table
    rows, values = gradient._indices()[0], gradient._values()
    if distributed.is_initialized():  # NCCL has no sparse reduction, so the rows travel as padded dense tensors
        longest = rows.new_tensor(len(rows))
        distributed.all_reduce(longest, distributed.ReduceOp.MAX)
        padding, world = int(longest) - len(rows), distributed.get_world_size()

        def joined(part: Tensor) -> Tensor:
            parts = [torch.empty_like(part) for _ in range(world)]
            distributed.all_gather(parts, part)
            return torch.cat(parts)

        rows = joined(torch.cat([rows, rows[:1].expand(padding)]))
        values = joined(nn.functional.pad(values / world, (0, 0, 0, padding)))
    distinct, place = rows.unique(return_inverse=True)
    return distinct, values.new_zeros(len(distinct), values.shape[1]).index_add_(0, place, values)


def entity_tables(model: nn.Module) -> list[nn.Parameter]:
    """The weights that have a row per entity."""
    lookups = [module for module in model.modules() if isinstance(module, Lookup)]
    tables = [table for lookup in lookups for table in (lookup.entity, lookup.bias)]
    return [table for table in tables if table is not None and table.requires_grad]


def make_optimizer(model: nn.Module, recipe: Recipe, by_rows: bool) -> optim.Optimizer:
    tables = entity_tables(model)
    shared = [p for p in model.parameters() if p.requires_grad and all(p is not table for table in tables)]
    groups: list[dict[str, Any]] = [{"params": shared, "lr": recipe.lr * recipe.shared_lr}, {"params": tables}]
    kind = RowAdam if by_rows else {"adam": optim.AdamW, "adagrad": optim.Adagrad, "sgd": optim.SGD}[recipe.optimizer]
    fused = kind is not optim.Adagrad or next(model.parameters()).is_cpu  # torch fuses Adagrad only on CPUs
    return kind(groups, lr=recipe.lr, weight_decay=recipe.weight_decay, fused=fused)


def rate_factor(recipe: Recipe, step: int, steps_per_epoch: int, steps: int) -> float:
    """The share of `recipe.lr` that a step gets, in a run of `steps`."""
    if recipe.schedule == "exponential":
        return recipe.decay ** (step // steps_per_epoch)
    rising = max(recipe.warmup * steps, 1)
    return min((step + 1) / rising, (steps - step) / max(steps - rising, 1), 1)
