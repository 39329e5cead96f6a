"""The array function behind each SymPy function."""

from collections.abc import Callable
from functools import cache, partial, reduce
from importlib import import_module

import numpy as np

from neuralpde.arrays import Array, Namespace
from neuralpde.language import bessel

_SAME_NAME = {"sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "log", "sign", "floor"}
_SAME_NAME |= {"asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh"}
_RENAMED = {
    "Abs": "abs",
    "MatVec": "matmul",
    "Not": "logical_not",
    "ITE": "where",
    "StrictLessThan": "less",
    "LessThan": "less_equal",
    "StrictGreaterThan": "greater",
    "GreaterThan": "greater_equal",
    "Equality": "equal",
    "Unequality": "not_equal",
}
_FOLDED = {"Max": "maximum", "Min": "minimum", "And": "logical_and", "Or": "logical_or"}
_RECIPROCAL = {"sech": "cosh", "csch": "sinh", "coth": "tanh", "sec": "cos", "csc": "sin", "cot": "tan"}
_SPECIAL = {"erf": "erf", "erfc": "erfc", "gamma": "gamma", "loggamma": "gammaln"}


def special(xp: Namespace) -> Namespace:
    """Return the special functions that go with an array namespace."""
    return import_module("scipy.special" if xp is np else "jax.scipy.special")


@cache
def function_named(name: str, xp: Namespace) -> Callable[..., Array]:
    """Return the function for the SymPy class of this name."""
    if name in _SAME_NAME or name in _RENAMED:
        return getattr(xp, _RENAMED.get(name, name))
    if name in _FOLDED:
        return lambda *values: reduce(getattr(xp, _FOLDED[name]), values)
    if name in _RECIPROCAL:
        return lambda x: 1 / getattr(xp, _RECIPROCAL[name])(x)
    if name in _SPECIAL:
        return getattr(special(xp), _SPECIAL[name])
    if name in bessel.KINDS:
        return partial(bessel.bessel, name, xp)
    others: dict[str, Callable[..., Array]] = {
        "Heaviside": lambda x, at_zero=0.5: xp.heaviside(x, at_zero),
        "DiracDelta": lambda x, order=0: xp.zeros_like(x),
        "polygamma": lambda order, x: special(xp).polygamma(int(order), x),
        "Clearance": lambda x: xp.maximum(x, np.finfo(float).eps),
        "Erfcx": lambda x: special(xp).erfcx(x),
        "MittagLeffler": partial(_mittag_leffler, xp),
    }
    return others[name]


def _mittag_leffler(xp: Namespace, a: float, b: float, z: Array) -> Array:
    # It needs SciPy's special functions, which are slow to import.
    from neuralpde.language.mittag_leffler import mittag_leffler

    return mittag_leffler(a, b, z, xp)
