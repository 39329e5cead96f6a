"""The size of an output: that, over the region, of the expression that it evaluates or integrates."""

from functools import cached_property
from typing import Any

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.forms.integrals import is_number, number_of
from neuralpde.forms.scales import rms
from neuralpde.forms.solution import Solution
from neuralpde.geometry.place import scatter
from neuralpde.language import algebra, calculus, nodes
from neuralpde.language.evaluate import at_points, evaluate, geometric

_POINTS = 256
# A sum that is below this share of the variation of its terms has cancelled, and is as large as they are.
_CANCELLED = 1e-2


class Sizes:
    """Reads each value at a point as the same expression all over the region, and each integral as its integrand
    times the measure of what it runs over."""

    def __init__(self, solution: Solution) -> None:
        self.solution, self._generator = solution, np.random.default_rng(0)
        self._samples: dict[Any, Array] = {}

    def of(self, expression: sympy.Expr) -> float:
        return rms(np.atleast_1d(self._sampled(expression)))

    def magnitude(self, expression: sympy.Expr) -> float:
        """Return the mean magnitude, which for an integral is the integral of its integrand's."""
        values = np.atleast_1d(self._sampled(expression))
        return rms(np.sqrt(np.abs(values))) ** 2

    @cached_property
    def _points(self) -> Array:
        return scatter(self.solution.problem.inside, _POINTS).coordinates

    def _sampled(self, expression: sympy.Expr) -> Array:
        sizes = {}
        for total in expression.atoms(sympy.Add):
            variation = max(rms(each - np.mean(each)) for each in np.atleast_1d(*map(self._plain, total.args)))
            if rms(np.atleast_1d(self._plain(total))) < _CANCELLED * variation:
                sizes[total] = algebra.number(variation)
        return self._plain(expression.xreplace(sizes))

    def _plain(self, expression: sympy.Expr) -> Array:
        return evaluate(expression, self._lookup)

    def _lookup(self, node: Any) -> Array:
        if node not in self._samples:
            with np.errstate(all="ignore"):
                self._samples[node] = self._sample(node)
        return self._samples[node]

    def _sample(self, node: Any) -> Any:
        match node:
            case _ if is_number(node):
                return np.float64(number_of(node)[0])
            case nodes.Moved(body):
                return self._sampled(body)
            case nodes.Integral(body, variable, lower, upper):
                start, length = self._plain(lower), self._plain(upper) - self._plain(lower)
                self._samples[variable] = start + length * self._generator.random(len(self._points))
                # Towards infinity the measure grows and the solution decays, so both must be read at the same points.
                for column, target in calculus.targets_in(body):
                    if target == nodes.Leaf(variable) and self.solution.problem.domain.axes[column].stretch:
                        self._samples[variable] = self._points[:, column]
                return length * self._sampled(body)
            case nodes.PlaceIntegral(body, _, place):
                ends = [np.array([axis.lower, axis.upper]) for axis in self.solution.problem.domain.axes]
                return place.quadrature(ends, 2).weights.sum() * self._sampled(body)
            case nodes.Extremum(body, column=column):
                return self._sampled(body) if column is None else np.ptp(self._points[:, column])
            case nodes.Caputo(derivative, column, order, whole):
                axis = self.solution.problem.domain.axes[column]
                return self._sampled(derivative) * (axis.upper - axis.lower) ** (whole - self._plain(order))
            case nodes.FractionalLaplacian(body, power, radius=radius):
                return self._sampled(body) / radius ** (2 * power)
            case nodes.Coordinate():
                return geometric(node, self._points, None)
            case nodes.Normal():
                # Every direction is a normal somewhere.
                directions = self._generator.normal(size=self._points.shape) / np.sqrt(self._points.shape[1])
                return geometric(node, self._points, directions)
            case nodes.Constant(index):
                return self.solution.constants[index]
        values = self.solution.field.jets(self._points, [node])[node]
        # Outside its support a component is anything at all.
        held = at_points(self.solution.problem.components[node.component].support, self._points)
        return values if held.all() else np.where(held, values, np.resize(values[held], len(held)))
