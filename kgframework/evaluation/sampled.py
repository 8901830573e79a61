"""The MetaNIR paper's protocol: the truth among 49 others, unfiltered, over five draws."""

import torch
from torch import Tensor

from kgframework.evaluation.ranks import filtered_rank
from kgframework.tensors import scramble

CANDIDATES, DRAWS = 50, 5


def draw_others(seed: Tensor, answer: Tensor, ids: int) -> Tensor:
    """[B, 49] For each row, distinct uniform ids below `ids` other than its `answer`; all of them if there are fewer.

    A row depends on its own `seed` alone, so every model meets the same candidates, on any device and in any chunks.
    """
    others = min(CANDIDATES, ids) - 1
    drawn, state = seed.new_empty(len(seed), others), scramble(seed)
    for step, top in enumerate(range(ids - 1 - others, ids - 1)):  # Floyd's way to draw without replacement
        pick = scramble(state + step) % (top + 1)
        drawn[:, step] = pick.masked_fill((drawn[:, :step] == pick[:, None]).any(1), top)
    return drawn + (drawn >= answer[:, None])


def sampled_ranks(scores: Tensor, answer: Tensor, query: Tensor, draws: int) -> Tensor:
    """[B, draws] The rank of each `answer` among a sample of the columns of `scores`. `query` [B] numbers the rows."""
    seed = (query[:, None] * draws + torch.arange(draws, device=query.device)).flatten()
    answer = answer.repeat_interleave(draws)
    columns = torch.cat([answer[:, None], draw_others(seed, answer, scores.shape[1])], dim=1)
    sample = scores.gather(1, columns.view(len(scores), -1)).view_as(columns)
    return filtered_rank(sample, torch.zeros_like(answer)).view(-1, draws)
