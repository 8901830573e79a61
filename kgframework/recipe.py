"""How a model is trained. The defaults, and what each means, are in `conf/recipe/fast.yaml`."""

from typing import Annotated, Literal

import yaml
from pydantic import Field, PositiveFloat, PositiveInt
from pydantic.dataclasses import dataclass

from kgframework.files import CONF

FAST = yaml.safe_load((CONF / "recipe/fast.yaml").read_bytes())
Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True, config={"extra": "forbid"})
class Recipe:
    loss: str = FAST["loss"]
    smoothing: Share = FAST["smoothing"]
    negatives: PositiveInt = FAST["negatives"]
    margin: float = FAST["margin"]
    examples: Literal["queries", "slots", "facts"] = FAST["examples"]
    grouped: bool = FAST["grouped"]
    batch_size: PositiveInt | None = FAST["batch_size"]
    optimizer: Literal["adam", "adagrad", "sgd"] = FAST["optimizer"]
    lr: PositiveFloat = FAST["lr"]
    shared_lr: PositiveFloat = FAST["shared_lr"]
    weight_decay: Share = FAST["weight_decay"]
    clip: PositiveFloat | None = FAST["clip"]
    schedule: Literal["one_cycle", "exponential"] = FAST["schedule"]
    warmup: Share = FAST["warmup"]
    decay: PositiveFloat = FAST["decay"]
    precision: Literal["auto", "float32", "bfloat16"] = FAST["precision"]
    validate_every: PositiveInt | None = FAST["validate_every"]
    validation_queries: PositiveInt = FAST["validation_queries"]
    patience: PositiveInt | None = FAST["patience"]
