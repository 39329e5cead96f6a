"""The loads of a linear weak form as a few fixed vectors, each times a function of time."""

from dataclasses import dataclass
from itertools import product
from typing import cast

import numpy as np
import sympy
from jaxtyping import Float
from numpy.polynomial import legendre
from scipy.linalg import qr

from neuralpde.arrays import Array
from neuralpde.elements.galerkin.assembly import Operator, State
from neuralpde.elements.galerkin.tape import Tape
from neuralpde.language import nodes
from neuralpde.language.nodes import Coordinate, Leaf

# Each function of time has a vector of its own, and more than this many cost as much as time steps.
_MOST_FUNCTIONS = 6
# On each piece of the interval a function is a polynomial with this many terms. There are so many pieces.
_TERMS, _FEWEST_PIECES, _MOST_PIECES = 8, 32, 4096
_NODES = legendre.leggauss(_TERMS)[0]
_TO_LEGENDRE = np.linalg.inv(legendre.legvander(_NODES, _TERMS - 1))


@dataclass(frozen=True)
class SeparableLoads:
    """The load at time t is `at(t)` @ `vectors`. Polynomials on so many equal `pieces` follow the functions."""

    functions: Tape
    vectors: Float[Array, "functions numbers"]
    pieces: int

    def at(self, times: Array) -> Float[Array, "*times functions"]:
        return _values(self.functions, times)

    def polynomials(self, times: Float[Array, " times"]) -> Float[Array, "pieces terms functions"]:
        """Return the Legendre weights of the functions between each two times."""
        return _TO_LEGENDRE @ self.at(_gauss_points(times))


def separable_loads(
    operator: Operator, interval: tuple[float, float], briefest: float, tolerance: float
) -> SeparableLoads | None:
    """Return the loads between two switches, if they separate. `briefest` is the length of their shortest pulse."""
    time, middle = Coordinate(cast(int, operator.time)), sympy.Float(sum(interval) / 2)
    loads = sympy.Add(*(each for part in operator.weak.integrands for each in part.varying.values()), evaluate=False)
    tests = [test for test in loads.atoms(sympy.Rel) if nodes.leaves(test, object) == [time]]
    found = _functions_of_time(loads.xreplace({test: test.xreplace({Leaf(time): middle}) for test in tests}), time)
    if found is None:
        return None
    functions = Tape(sorted(found | {sympy.S.One}, key=sympy.default_sort_key))
    pieces = max(_FEWEST_PIECES, int(np.ceil(np.ptp(interval) / briefest)))
    while pieces <= _MOST_PIECES:
        times = _gauss_points(np.linspace(*interval, pieces + 1))
        values = _values(functions, times)
        heights = np.abs(values).max(axis=(0, 1))
        if (np.abs((_TO_LEGENDRE @ values)[:, -2:]) <= tolerance * heights).all():
            return SeparableLoads(functions, _vectors(operator, times.ravel(), np.concatenate(values)), pieces)
        pieces *= 2
    return None


def _functions_of_time(load: sympy.Expr, time: Coordinate) -> set[sympy.Expr] | None:
    """Return functions of time alone, of which a load is a sum with coefficients that hold no time."""
    leaves = nodes.leaves(load, object)
    if time not in leaves:
        return {sympy.S.One}
    if leaves == [time]:
        return {load.as_coeff_Mul()[1]}
    if isinstance(load, sympy.Piecewise) and not any(time in nodes.leaves(test, object) for _, test in load.args):
        parts = [value for value, _ in load.args]
    elif isinstance(load, sympy.Add | sympy.Mul):
        parts = list(load.args)
    else:
        return None
    own = [found for part in parts if (found := _functions_of_time(part, time)) is not None]
    if len(own) < len(parts):
        return None
    whole = {sympy.Mul(*each) for each in product(*own)} if load.is_Mul else set[sympy.Expr]().union(*own)
    return whole if len(whole) <= _MOST_FUNCTIONS else None


def _vectors(operator: Operator, times: Array, values: Float[Array, "times functions"]) -> Array:
    """Solve for the vectors, from the loads at those times at which the functions differ the most."""
    heights = np.abs(values).max(axis=0)
    heights[heights == 0] = 1
    chosen = qr((values / heights).T, mode="r", pivoting=True)[1][: values.shape[1]]
    at_rest = [np.zeros(operator.shape)] * (max(operator.matrices) + 1)
    loads = np.array([operator.residual(State(at_rest, time)).ravel() for time in times[chosen]])
    return np.linalg.lstsq(values[chosen] / heights, loads, rcond=None)[0] / heights[:, None]


def _gauss_points(times: Array) -> Float[Array, "pieces terms"]:
    return times[:-1, None] + np.diff(times)[:, None] * (_NODES + 1) / 2


def _values(functions: Tape, times: Array) -> Array:
    return np.stack([np.broadcast_to(each, times.shape) for each in functions(lambda _: times)], axis=-1)
