"""The losses that `recipe.loss` can name. Each takes a model, its tables, a batch and the recipe."""

from collections.abc import Callable

import torch
from torch import Tensor

from kgframework.errors import unknown
from kgframework.models.base import Ensemble, Model, members
from kgframework.training import binary, contrastive
from kgframework.training.softmax import full_softmax, sampled_softmax

LOSSES: dict[str, Callable[..., Tensor]] = {
    "softmax": full_softmax,
    "sampled": sampled_softmax,
    "fact_softmax": contrastive.fact_softmax,
    "fact_logistic": contrastive.fact_logistic,
    "logistic": contrastive.logistic,
    "role_logistic": contrastive.role_logistic,
    "margin": contrastive.margin,
    "adversarial": contrastive.adversarial,
    "binary": binary.binary,
    "softmax_binary": binary.softmax_binary,
}

FULL_SOFTMAX_ON_CPU, FULL_SOFTMAX_ON_GPU = 60_000, 300_000  # up to so many entities, `auto` takes the full softmax
ENSEMBLE = 5  # an ensemble makes up for a sample's small errors, so it counts the entities at least so many times


def choose_loss(name: str, model: Model, device: torch.device) -> str:
    """The key in `LOSSES` that `name` stands for."""
    if name == "auto":
        limit = FULL_SOFTMAX_ON_CPU if device.type == "cpu" else FULL_SOFTMAX_ON_GPU
        times = max(len(members(model)), ENSEMBLE) if isinstance(model, Ensemble) else 1
        return "softmax" if model.schema.entities * times <= limit else "sampled"
    if name not in LOSSES:
        raise unknown("recipe.loss", name, ["auto", *LOSSES])
    return name
