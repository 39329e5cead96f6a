"""The variables of a problem, as columns of an array of points."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from neuralpde.arrays import Array, Namespace
from neuralpde.geometry.stretch import Stretch

Coordinates = Literal["cartesian", "polar", "cylindrical", "spherical"]

TYPICAL_DEVIATIONS = 3
"""The typical range of an unbounded axis reaches this many standard deviations from the mean."""

# A message gives this many coordinates of a point.
_MOST_DESCRIBED = 6


@dataclass(frozen=True)
class Axis:
    """One column. Each component of a vector variable has its own, named like `x[1]`.

    An unbounded axis has `spread`, which gives (mean, std) for an array of points whose bounded columns are filled.
    Its `lower` and `upper` are then only a typical range, for scaling and plots.
    If it is `logarithmic`, its values are positive, and `spread` is that of their logarithm.
    A variable that runs to infinity has a `stretch`. Its column, `lower` and `upper` are then those of that map.
    """

    name: str
    lower: float
    upper: float
    role: Literal["time", "space", "parameter"] = "space"
    periodic: bool = False
    spread: Callable[[Array], tuple[Array, Array]] | None = None
    stretch: Stretch | None = None
    logarithmic: bool = False

    @property
    def variable(self) -> str:
        """The name of the variable, which the components of a vector share."""
        return self.name.partition("[")[0]

    @property
    def limits(self) -> tuple[float, float]:
        """The range of the variable itself."""
        if self.spread:
            return math.ulp(0.0) if self.logarithmic else -np.inf, np.inf
        return (self.stretch.lower, self.stretch.upper) if self.stretch else (self.lower, self.upper)

    @property
    def shown(self) -> tuple[float, float]:
        """The range of the variable that plots and grids cover."""
        return self.stretch.shown if self.stretch else (self.lower, self.upper)

    @property
    def extent(self) -> str:
        """The limits in words."""
        return "is positive" if self.logarithmic else "runs from {!r} to {!r}".format(*self.limits)

    @property
    def evenly_spread(self) -> "Axis":
        """The axis of the logarithm if this one is `logarithmic`, and else itself."""
        if not self.logarithmic:
            return self
        return replace(self, lower=math.log(self.lower), upper=math.log(self.upper), logarithmic=False)

    def value_at(self, column: float) -> float:
        return float(self.stretch.to_variable(column)) if self.stretch else column


@dataclass(frozen=True)
class Domain:
    """The box that holds the region: the variables in the file's order, then the parameters."""

    axes: tuple[Axis, ...]
    coordinates: Coordinates = "cartesian"

    @property
    def lower(self) -> Array:
        return np.array([axis.lower for axis in self.axes])

    @property
    def upper(self) -> Array:
        return np.array([axis.upper for axis in self.axes])

    @property
    def logarithmic(self) -> tuple[int, ...]:
        return tuple(column for column, axis in enumerate(self.axes) if axis.logarithmic)

    @property
    def time(self) -> int | None:
        return next((column for column, axis in enumerate(self.axes) if axis.role == "time"), None)

    @property
    def has_angle(self) -> bool:
        return self.coordinates != "cartesian" and len(self.space) >= (3 if self.coordinates == "cylindrical" else 2)

    @property
    def space(self) -> tuple[int, ...]:
        return tuple(column for column, axis in enumerate(self.axes) if axis.role == "space")

    def held_point(self, held: Mapping[int, float]) -> Array:
        """Return the point, in the user's variables, that has these values and is otherwise mid-range."""
        return np.array([held.get(column, sum(axis.shown) / 2) for column, axis in enumerate(self.axes)], float)

    def describe(self, point: Array, digits: int = 6) -> str:
        """Return a point, given by its columns, in the user's variables: "t = 0, x = 0.5"."""
        pairs = zip(self.axes[:_MOST_DESCRIBED], point, strict=False)
        return ", ".join(f"{axis.name} = {axis.value_at(column):.{digits}g}" for axis, column in pairs)

    def to_columns(self, points: Array, xp: Namespace = np) -> Array:
        """Return points that are given in the user's variables, as places and fields take them."""
        if not any(axis.stretch for axis in self.axes):
            return points
        pairs = zip(self.axes, points.T, strict=True)
        return xp.stack([axis.stretch.to_column(each, xp) if axis.stretch else each for axis, each in pairs], axis=1)

    def to_variables(self, points: Array) -> Array:
        pairs = zip(self.axes, points.T, strict=True)
        return np.stack([axis.stretch.to_variable(each) if axis.stretch else each for axis, each in pairs], axis=1)
