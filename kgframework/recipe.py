"""How a model is trained. The values, and what each means, are in `conf/recipe/fast.yaml`."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt
from pydantic.dataclasses import dataclass

Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True, config={"extra": "forbid"})
class Recipe:
    loss: str
    smoothing: Share
    negatives: PositiveInt
    margin: float
    examples: Literal["queries", "slots", "facts"]
    grouped: bool
    batch_size: PositiveInt | None
    optimizer: Literal["adam", "adagrad", "sgd"]
    lr: PositiveFloat
    shared_lr: PositiveFloat
    weight_decay: Share
    clip: PositiveFloat | None
    schedule: Literal["one_cycle", "exponential"]
    warmup: Share
    decay: PositiveFloat
    precision: Literal["auto", "float32", "bfloat16"]
    validate_every: PositiveInt | None
    validation_queries: PositiveInt
    patience: PositiveInt | None
