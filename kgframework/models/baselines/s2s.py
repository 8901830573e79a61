import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from kgframework.errors import UserError
from kgframework.facts import Batch, Graph, Schema
from kgframework.models.blocks.cores import CoreModel, contract
from kgframework.models.presets import defaults_from
from kgframework.models.tables import Tables

LARGEST_CORE = 4096  # entries; a higher arity reads fewer blocks to stay within it


class Search(nn.Module):
    """A distribution over vectors of −1, 0 and +1, improved by adaptive stochastic natural gradient.

    ASNG (Akimoto et al., ICML 2019) takes steps of a set length in the Fisher metric, and shortens them while
    successive ones disagree. Under DDP every process gets the first one's buffers before each step.
    """

    probability: Tensor  # [D, 3]
    path: Tensor  # the fading sum of the steps' directions
    noise: Tensor  # the squared length that the path would have by chance
    step: Tensor

    def __init__(self, start: Tensor, confidence: float) -> None:
        super().__init__()
        chosen = nn.functional.one_hot(start.long() + 1, 3)
        self.register_buffer("probability", confidence * chosen + (1 - confidence) / 3)
        self.register_buffer("path", torch.zeros_like(self.probability))
        self.register_buffer("noise", torch.zeros(()))
        self.register_buffer("step", torch.ones(()))

    def likeliest(self) -> Tensor:
        return self.probability.argmax(1) - 1

    def draw(self) -> Tensor:
        bounds = self.probability.cumsum(1)[:, :2]
        return (torch.rand_like(bounds[:, :1]) >= bounds).sum(1) - 1

    def prefer(self, first: Tensor, second: Tensor, lead: Tensor) -> None:
        """Move towards the `first` draw if its `lead` is positive, and towards the `second` if it is negative."""
        entries = len(self.probability)
        gradient = lead.sign() * (nn.functional.one_hot(first + 1, 3) - nn.functional.one_hot(second + 1, 3))
        direction = gradient / self.probability.clamp_min(1e-12).sqrt()
        length = direction.norm().clamp_min(1e-9)
        moved = (self.probability + self.step * gradient / length).clamp_min(1 / (2 * entries))
        self.probability.copy_(moved / moved.sum(1, keepdim=True))

        fade = self.step / math.sqrt(2 * entries) * gradient.any()  # a tie says nothing about the step's length
        self.path.mul_(1 - fade).add_((fade * (2 - fade)).sqrt() * direction / length)
        self.noise.mul_((1 - fade) ** 2).add_(fade * (2 - fade))
        self.step.mul_((fade * (self.path.square().sum() / 1.5 - self.noise)).exp()).clamp_(max=1)


def shifted_diagonal(blocks: int, arity: int) -> Tensor:
    """The flat core that gives each mode a block one further on, much as HSimplE rotates by position."""
    entries = torch.zeros(blocks ** (arity + 1))
    for block in range(blocks):
        entries[sum((block + mode) % blocks * blocks**mode for mode in range(arity + 1))] = 1
    return entries


class S2S(CoreModel):
    """S2S (Di et al., WWW 2021): vectors are cut into K blocks, and a searched core θ of −1, 0 and +1 joins them.

        z[j_m] = Σ θ[j_0, ..., j_n] r[j_0] ⊙ Π_i e_i[j_i], over all blocks but the hidden slot's j_m

    During the first `search` share of the epochs, each step trains the vectors under a drawn core and compares two
    more on the same batch. The likeliest core is then kept, and training goes on, where the authors begin anew. Their
    search starts from no preference, which is `confidence=0`. Each arity has its own core; on mixed arities it reads
    the first min(n, K) blocks, and fewer from arity 6. Entity vectors are not held to unit length.
    """

    @defaults_from("s2s")
    def __init__(
        self,
        schema: Schema,
        dim: int,
        blocks: int,
        search: float,
        confidence: float,
        input_dropout: float,
        hidden_dropout: float,
        init: Sequence[float] | None,
    ) -> None:
        super().__init__(schema, dim, input_dropout, hidden_dropout, init, nn.init.xavier_uniform_)
        if blocks < 1 or dim % blocks:
            raise UserError(f"model.dim={dim} cannot be cut into model.blocks={blocks} equal parts.")
        if not (0 <= search <= 1 and 0 <= confidence <= 1):
            raise UserError("model.search and model.confidence must lie between 0 and 1.")

        def blocks_read(arity: int) -> int:
            most = min(arity, blocks) if len(schema.arities) > 1 else blocks
            return max(count for count in range(1, most + 1) if count ** (arity + 1) <= LARGEST_CORE)

        self.width, self.share, self.searching = dim // blocks, search, False
        self.blocks = {arity: blocks_read(arity) for arity in schema.arities}
        starts = [shifted_diagonal(count, arity) for arity, count in self.blocks.items()]
        self.search, self.sizes = Search(torch.cat(starts), confidence), list(map(len, starts))
        self.drawn: Tensor | None = None

    def start_epoch(self, graph: Graph, epoch: int, epochs: int) -> None:
        self.searching = epoch < self.share * epochs

    def cores(self) -> dict[int, Tensor]:
        """The flat core of each arity: those that a step of the search has drawn, or else the likeliest."""
        entries = self.search.likeliest() if self.drawn is None else self.drawn
        return dict(zip(self.blocks, entries.split(self.sizes), strict=True))

    def contraction(self, modes: Tensor, free: Tensor) -> Tensor:
        rows, count, dim = modes.shape
        blocks, core = self.blocks[count - 1], self.cores()[count - 1].to(modes.dtype)
        # Each of a block's entries meets only its like in the other blocks, so it is a row of its own.
        cut = modes.unflatten(2, (-1, self.width))[:, :, :blocks].permute(1, 2, 0, 3).flatten(2)
        joined = contract(core, cut, free.repeat_interleave(self.width)).view(blocks, rows, self.width)
        return nn.functional.pad(joined.transpose(0, 1).flatten(1), (0, dim - blocks * self.width))

    def loss(self, tables: Tables, batch: Batch, recipe_loss: Callable[[Tables, Batch], Tensor]) -> Tensor:
        if not self.searching:
            return recipe_loss(tables, batch)

        def under(core: Tensor) -> Tensor:
            self.drawn = core
            loss = recipe_loss(tables, batch)
            self.drawn = None
            return loss

        loss, first, second = under(self.search.draw()), self.search.draw(), self.search.draw()
        device = tables.entity.device
        with torch.no_grad():
            with torch.random.fork_rng([] if device.type == "cpu" else [device]):  # both meet the same dropout
                of_first = under(first)
            self.search.prefer(first, second, under(second) - of_first)
        return loss
