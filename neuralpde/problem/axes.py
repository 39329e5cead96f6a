"""The variables that a file declares, as the axes of a `Domain`."""

import math
from functools import partial

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.errors import InputError, Source
from neuralpde.geometry.domain import TYPICAL_DEVIATIONS, Axis, Domain
from neuralpde.geometry.stretch import Stretch
from neuralpde.language import values
from neuralpde.language.context import pointing
from neuralpde.language.evaluate import at_points
from neuralpde.language.scope import Variable
from neuralpde.problem.declarations import Declarations, known

# Squares of values beyond exp of this, a few deviations further out, would overflow.
_LARGEST_LOGARITHM = 80
# A mean or a deviation that changes is looked at for this many values of time and the parameters.
_PROBES = 33


def domain_of(declared: Declarations) -> Domain:
    """Return the domain, and note each column's range in the scope."""
    pde, scope = declared.pde, declared.scope
    periodic = declared.variables(pde.periodic, declared.at("periodic"))
    ranges = {name: (entry.range, declared.at("domain", name)) for name, entry in pde.domain.items()}
    ranges |= {name: (entry.range, declared.at("parameters", name)) for name, entry in pde.parameters.items()}
    for name, (written, source) in ranges.items():
        if written:
            scope.ranges |= dict.fromkeys(
                scope.names[name].columns, declared.range(written, source, name in pde.domain)
            )
        elif scope.names[name] in periodic:
            raise _not_periodic(name, source)
    axes = []
    for variable in scope.of_kind(Variable):
        names = [f"{variable.name}[{index + 1}]" for index in range(len(variable.columns))]
        names = names if variable.is_vector else [variable.name]
        if ends := scope.ranges.get(variable.columns[0]):
            stretch = _stretch(declared, variable, ends, variable in periodic)
            ends = stretch.ends if stretch else ends
            axes += [Axis(name, *ends, variable.role, variable in periodic, stretch=stretch) for name in names]
        else:
            axes += _unbounded_axes(declared, variable, names)
    domain = Domain(tuple(axes), pde.coordinates or "cartesian")
    _check_coordinates(domain, declared.at("coordinates"))
    return domain


def _stretch(
    declared: Declarations, variable: Variable, ends: tuple[float, float], is_periodic: bool
) -> Stretch | None:
    """Return the map of a variable that runs to infinity. Its length is chosen once the equations are read."""
    source, entries = declared.at("domain", variable.name), declared.pde.domain
    if math.isfinite(ends[1] - ends[0]):
        if variable.name in entries and entries[variable.name].scale is not None:
            raise InputError("'scale' is for a variable that runs to infinity", "Remove it.", source)
        return None
    if is_periodic:
        raise _not_periodic(variable.name, source)
    if any(each.is_long or each.columns[0] not in declared.scope.ranges for each in declared.scope.variables):
        cause = "a range to infinity is not supported beside a long vector or a variable with 'normal'"
        raise InputError(cause, "Give this one 'normal' too, or a finite range.", source)
    return Stretch(*ends)


def _unbounded_axes(declared: Declarations, variable: Variable, names: list[str]) -> list[Axis]:
    source, entry = declared.at("domain", variable.name), declared.pde.domain[variable.name]
    given, logarithmic = dict(entry.normal or entry.lognormal or ()), entry.lognormal is not None
    centre, deviation = given
    others = [column for each in declared.scope.of_kind(Variable) if each.role != "space" for column in each.columns]
    probe = np.zeros((_PROBES, declared.scope.of_kind(Variable)[-1].columns.stop))
    for column in others:
        probe[:, column] = np.linspace(*declared.scope.ranges[column], len(probe))
    moments = []
    for written in given.values():
        with pointing(source):
            entries = [known(values.real(each)) for each in values.entries(declared.compiler.value(written, source))]
        if len(entries) not in (1, len(names)) or any(
            declared.scope.columns_read(each) - {*others} for each in entries
        ):
            fix = f"Give one value or {len(names)}, which may depend on time and parameters."
            raise InputError(f"this {centre} or {deviation} cannot be used", fix, source)
        moments.append(entries * (len(names) // len(entries)))
    axes = []
    for name, mean, std in zip(names, *moments, strict=True):
        spread = partial(_spread, mean, std, logarithmic)
        middle, width = spread(probe)
        if not (np.isfinite([middle, width]).all() and width.min() >= 0 and width.max() > 0):
            cause = f"{deviation} must be positive, and the {centre} {'positive' if logarithmic else 'finite'}"
            raise InputError(cause, "Correct them.", source)
        reach = TYPICAL_DEVIATIONS * width
        ends = np.array([min(middle - reach), max(middle + reach)])
        if logarithmic and np.abs(ends).max() > _LARGEST_LOGARITHM:
            raise InputError("sigma is too large", "It is the deviation of the logarithm, such as 0.3.", source)
        lower, upper = (np.exp(ends) if logarithmic else ends).tolist()
        axes.append(Axis(name, lower, upper, spread=spread, logarithmic=logarithmic))
    return axes


def _not_periodic(name: str, source: Source) -> InputError:
    return InputError(f"'{name}' is unbounded, so it cannot be periodic", "Give it a range.", source)


def _spread(mean: sympy.Expr, std: sympy.Expr, logarithmic: bool, points: Array) -> tuple[Array, Array]:
    centre = at_points(mean, points)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(centre) if logarithmic else centre, at_points(std, points)


def _check_coordinates(domain: Domain, source: Source) -> None:
    if domain.coordinates == "cartesian":
        return
    space = [domain.axes[column] for column in domain.space]
    orders = {"polar": "r, theta", "cylindrical": "r, z or r, theta, z", "spherical": "r, theta, phi"}
    fix = f"In {domain.coordinates} coordinates the space variables are {orders[domain.coordinates]}, in that order."
    if not 0 < len(space) <= (2 if domain.coordinates == "polar" else 3) or any(axis.spread for axis in space):
        raise InputError(f"these space variables do not suit {domain.coordinates} coordinates", fix, source)
    angles, names = {"theta", "θ", "phi", "φ"}, [axis.name for axis in space]
    is_plane_cylinder = domain.coordinates == "cylindrical" and len(space) == 2
    if (
        names[0] in {"z", *angles}
        or "r" in names[1:]
        or "z" in names[:-1]
        or (is_plane_cylinder and names[1] in angles)
    ):
        raise InputError("the space variables seem to be in another order", fix, source)
    if space[0].lower < 0:
        raise InputError(f"the radius {names[0]} cannot be negative", fix, source)
    if domain.coordinates == "spherical" and len(space) > 1 and not 0 <= space[1].lower < space[1].upper <= math.pi:
        raise InputError(f"the polar angle {names[1]} must lie between 0 and pi", fix, source)
