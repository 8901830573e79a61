"""The small network that reranks a shortlist by its evidence."""

import logging
from pathlib import Path
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from kgframework.kernels import Linear, linear
from kgframework.models.witness.evidence import OUT, Inputs

log = logging.getLogger(__name__)

PRETRAINED = Path(__file__).with_name("pretrained.pt")  # docs/pretrained.md is its model card


class Verdict(NamedTuple):
    log_p: Tensor  # [B, K + 1] of being the answer that is asked for; the last is of all other entities together
    true: Tensor  # [B, K] the log-odds of being an answer, if the query has one that the graph lacks
    open: Tensor  # [B] the log-odds that it has one


def log_odds(log_p: Tensor) -> Tensor:
    """[B, K + 1] -> [B, K]"""
    return log_p[:, :-1] - (-log_p[:, :-1].clamp_max(-1e-5).expm1()).log()


class Layer(nn.Module):
    """Each candidate is read again beside its rivals, which are weighted by attention."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attend, self.rivals = Linear(width, 1), Linear(width, width, bias=False)
        self.up, self.down = Linear(width, width), Linear(width, width)
        nn.init.zeros_(self.down.weight)

    def forward(self, x: Tensor, prior: Tensor) -> Tensor:
        rivals = (self.attend(x).squeeze(2) + prior / 2).softmax(1)[:, None] @ x
        return x + self.down(silu(self.up(x) + self.rivals(rivals)))


class Reranker(nn.Module):
    """Corrects the prior of each shortlisted candidate, in view of its evidence and of its rivals'."""

    mean: Tensor
    spread: Tensor
    tuned: Tensor

    def __init__(self, features: int, width: int, layers: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("spread", torch.ones(features))
        self.read = nn.Sequential(Linear(features, width), nn.SiLU())
        self.first_look = Linear(width, 1)
        self.rivals, self.own = Linear(width, width), Linear(width, width)
        self.verdict, self.rest = Linear(width, 1), Linear(width, 1)
        self.layers = nn.ModuleList(Layer(width) for _ in range(layers))
        outputs = [self.first_look, self.verdict, self.rest]
        if layers:
            self.true, self.open = (
                Linear(width, 1),
                nn.Sequential(Linear(width, width), nn.SiLU(), Linear(width, 1)),
            )
            self.blend = nn.Parameter(torch.full((2,), 0.5))  # of the evidence and of the embeddings, if there are any
            self.register_buffer("tuned", torch.tensor(False))
            outputs.append(self.true)
        for last in outputs:  # unfitted, it leaves the prior as it is
            nn.init.zeros_(last.weight)
            nn.init.zeros_(last.bias)
        self.requires_grad_(False)  # it is fitted apart from the embeddings

    @property
    def fitted(self) -> bool:
        """Whether it has been fitted to the graph that it is trained on."""
        return bool(self.tuned if self.layers else self.verdict.weight.any())

    def load_pretrained(self) -> bool:
        """Whether the pretrained weights have this network's shape, and so were loaded."""
        weights, own = torch.load(PRETRAINED, "cpu", weights_only=True), self.state_dict()
        if {key: value.shape for key, value in weights.items()} != {key: value.shape for key, value in own.items()}:
            log.info("The pretrained reranker has other sizes than this one, which is therefore fitted from the start.")
            return False
        self.load_state_dict(weights, assign=self.mean.is_meta)
        return True

    def blend_with_pretrained(self, fitted: dict[str, Tensor], share: float) -> None:
        """Take the weights that lie this `share` of the way from the pretrained ones to `fitted`."""
        pretrained = torch.load(PRETRAINED, self.mean.device, weights_only=True)
        for name, weight in self.named_parameters():
            weight.copy_(pretrained[name].lerp(fitted[name], share))

    def standardise(self, inputs: Inputs) -> None:
        features = inputs.features[inputs.prior[:, :-1] > OUT / 2].float()
        self.mean, self.spread = features.mean(0), features.std(0, correction=0) + 0.3

    def forward(self, inputs: Inputs) -> Verdict:
        read, base = cast(Linear, self.read[0]), inputs.rule_score if self.layers else inputs.prior
        weight = read.weight / self.spread
        x = silu(linear(inputs.features.to(weight.dtype), weight, read.bias - weight @ self.mean))
        for layer in self.layers:
            x = layer(x, base[:, :-1])
        first = self.first_look(x).squeeze(2) + base[:, :-1]
        best = first.softmax(1)[:, None] @ x
        rivals = self.rivals(best)
        x = silu(self.own(x) + rivals)
        rest = self.rest(silu(rivals)).squeeze(2) + base[:, -1:]
        logits = torch.cat([first + self.verdict(x).squeeze(2), rest], dim=1)
        if self.layers:
            blended = self.blend[0] * logits + self.blend[1] * inputs.prior
            logits = blended.where(inputs.embedded[:, None], logits)
        log_p = logits.log_softmax(1)
        odds = log_odds(log_p)
        if not self.layers:
            return Verdict(log_p, odds, torch.full_like(odds[:, 0], torch.inf))
        return Verdict(log_p, odds + self.true(x).squeeze(2), self.open(best).flatten())
