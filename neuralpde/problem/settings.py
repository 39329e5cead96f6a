"""Everything in a problem file but its `pde` block. What is `None` is chosen from the problem's structure."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
MAX_POINTS = 10_000_000
_OWN_KEYS = {"triangle": ("frequencies",), "pooled": ("features", "degree", "separate", "pairs", "modes")}


class Block(BaseModel):
    """A block of the file, which refuses keys that it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @field_validator("*", mode="wrap")
    @classmethod
    def _true_is_no_number(cls, value: Any, validate: Callable[[Any], Any]) -> Any:
        valid = validate(value)
        if isinstance(value, bool) and type(valid) in (int, float):
            raise ValueError("it should be a number")
        return valid


class Network(Block):
    """The network to train. With any of `network`, `sampler` and `optimizer`, a Flax network is trained."""

    kind: Literal["dgm", "mlp", "triangle", "pooled"] = "dgm"
    layers: int | None = Field(default=None, ge=0, le=100)
    width: int | None = Field(default=None, ge=1, le=100_000)
    activation: Literal["tanh", "sin", "sigmoid", "softplus", "swish", "gelu", "relu"] = "tanh"
    frequencies: Literal["fixed", "trained"] | None = None
    features: int | None = Field(default=None, ge=1, le=256)
    degree: int | None = Field(default=None, ge=1, le=32)
    separate: int | None = Field(default=None, ge=0, le=32)
    pairs: bool | None = None
    modes: int | None = Field(default=None, ge=1, le=64)

    @model_validator(mode="after")
    def _keys_suit_the_kind(self) -> "Network":
        if self.layers == 0 and self.kind != "pooled":
            raise ValueError(f"a {self.kind} network needs at least one layer")
        for kind, keys in _OWN_KEYS.items():
            for key in keys:
                if self.kind != kind and getattr(self, key) is not None:
                    raise ValueError(f"'{key}' is a setting of the {kind} network, and this one is {self.kind}")
        return self


class Sampler(Block):
    """The points: `interior` for each term inside the region, and `boundary` for each of the others."""

    kind: Literal["uniform", "sobol", "halton", "latin_hypercube", "grid", "residual"] | None = None
    interior: int | None = Field(default=None, ge=1, le=MAX_POINTS)
    boundary: int | None = Field(default=None, ge=1, le=MAX_POINTS)


class Optimizer(Block):
    """One stage of training. It ends after `steps`, or once a step moves the weights by `tolerance` or less."""

    kind: Literal["gauss_newton", "adam", "sgd", "lbfgs", "quadratic", "layerwise", "minibatch"] = "gauss_newton"
    steps: int | None = Field(default=None, ge=0, le=10**9)
    learning_rate: Positive | None = None
    schedule: Literal["constant", "cosine", "exponential"] | None = None
    tolerance: Positive | None = None

    @model_validator(mode="after")
    def _a_rate_has_its_kind(self) -> "Optimizer":
        if "kind" not in self.model_fields_set and (self.learning_rate or self.schedule):
            raise ValueError("the default optimizer, gauss_newton, has no learning rate; add a kind, such as adam")
        return self


class LossWeights(Block):
    """Factors of the mean squares in the loss."""

    equations: Positive = 1.0
    conditions: Positive = 1.0
    data: Positive = 1.0


class Stop(Block):
    """End the solve at an estimated relative error, after a time, or before it needs more memory than `gigabytes`."""

    error: Positive | None = None
    seconds: Positive | None = None
    gigabytes: Positive | None = None


class Settings(Block):
    name: str
    seed: int = Field(default=0, ge=0, lt=2**32)
    network: Network | None = None
    sampler: Sampler | None = None
    optimizer: tuple[Optimizer, ...] | None = Field(default=None, min_length=1)
    weights: LossWeights | None = None
    correction: bool = True
    scaling: bool = True
    stop: Stop = Stop()
    accept: Positive = 1e-3

    @field_validator("optimizer", mode="before")
    @classmethod
    def _one_stage_is_a_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, dict) else value
