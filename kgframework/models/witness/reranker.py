"""The small network that reranks a shortlist by its evidence."""

import torch
from torch import Tensor, nn

from kgframework.models.witness.evidence import OUT, Inputs
from kgframework.models.witness.features import FEATURES

BATCH, RATE, DECAY = 128, 6e-3, 0.1
REPEATS = 3  # of the cases that have an embedding, which are few and are the ones like those to come


class Reranker(nn.Module):
    """Corrects the prior in each shortlisted candidate, in view of its evidence and of its rivals'."""

    mean: Tensor
    spread: Tensor

    def __init__(self, features: int, width: int, epochs: int) -> None:
        super().__init__()
        self.epochs = epochs
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("spread", torch.ones(features))
        self.read = nn.Sequential(nn.Linear(features, width), nn.SiLU())
        self.first_look = nn.Linear(width, 1)
        self.rivals, self.own = nn.Linear(width, width), nn.Linear(width, width)
        self.verdict, self.rest = nn.Linear(width, 1), nn.Linear(width, 1)
        for last in (self.first_look, self.verdict, self.rest):  # unfitted, it leaves the priors as they are
            nn.init.zeros_(last.weight)
            nn.init.zeros_(last.bias)
        self.requires_grad_(False)  # it is fitted apart from the embeddings

    @property
    def fitted(self) -> bool:
        return bool(self.verdict.weight.any())

    def forward(self, inputs: Inputs) -> Tensor:
        """[B, K + 1] Log-probabilities of the shortlist, and of all other entities together."""
        x = self.read((inputs.features - self.mean) / self.spread)
        first = self.first_look(x).squeeze(2) + inputs.prior[:, :-1]
        rivals = self.rivals(first.softmax(1)[:, None] @ x)
        second = self.verdict(nn.functional.silu(self.own(x) + rivals)).squeeze(2)
        rest = self.rest(nn.functional.silu(rivals)).squeeze(2) + inputs.prior[:, -1:]
        return torch.cat([first + second, rest], dim=1).log_softmax(1)

    @torch.enable_grad()
    def fit(self, examples: list[tuple[Inputs, Tensor]]) -> None:
        """Learn from cases and, for each, the answer's place in the shortlist, or K."""
        if not examples:
            return
        inputs, target = Inputs.cat([inputs for inputs, _ in examples]), torch.cat([place for _, place in examples])
        some = inputs[torch.randperm(len(target), device=target.device)[:2048]]
        features = some.features[some.prior[:, :-1] > OUT / 2].float()
        self.mean, self.spread = features.mean(0), features.std(0, correction=0) + 0.3
        self.requires_grad_(True)
        epoch = torch.repeat_interleave(
            1 + (REPEATS - 1) * inputs.features[:, 0, FEATURES.index("has embedding")].long()
        )
        batches = [rows for _ in range(self.epochs) for rows in epoch[torch.randperm(len(epoch))].split(BATCH)]
        optimizer = torch.optim.AdamW(self.parameters(), RATE, weight_decay=DECAY, fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(batches))
        for rows in batches:
            nn.functional.nll_loss(self(inputs[rows]), target[rows]).backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
        self.requires_grad_(False)
