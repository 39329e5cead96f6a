"""The names that a file declares."""

import math
import re
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import sympy

from neuralpde.arrays import Array
from neuralpde.errors import InputError, Source
from neuralpde.geometry.shapes import LARGEST_COORDINATE
from neuralpde.language import algebra, calculus, nodes, values
from neuralpde.language.compiler import Compiler
from neuralpde.language.complex_numbers import Complex
from neuralpde.language.context import pointing
from neuralpde.language.evaluate import at_points
from neuralpde.language.nodes import Leaf
from neuralpde.language.scope import Definition, Scope, UnknownName, Variable, check_name
from neuralpde.language.syntax import tidy
from neuralpde.problem import schema
from neuralpde.problem.files.interpolation import read_table
from neuralpde.problem.model import FitConstant

MAX_COLUMNS = 2048
MAX_COMPONENTS = 200
MAX_MODES = 60
_NOT_GEOMETRY = (nodes.Jet, nodes.Constant, nodes.Normal, nodes.Bound, calculus.Slope, *nodes.NONLOCAL)


class Declarations:
    """A `pde` block with all its names declared. `at(*key)` is the source of an entry, and `locate` finds a file."""

    def __init__(self, pde: schema.Pde, at: Callable[..., Source], locate: Callable[[str], Path]) -> None:
        self.pde, self.at, self.locate = pde, at, locate
        has_complex = any(options.complex for options in pde.unknowns.values())
        self.scope = Scope(coordinates=pde.coordinates, names_time=pde.time is not None, has_complex=has_complex)
        self.scope.names_time |= "t" in pde.domain
        self.compiler = Compiler(self.scope)
        self._declare_definitions()
        for index, name in enumerate(pde.fit):
            self.scope.declare(name, nodes.Constant(index), at("fit", name))
        for name, entry in pde.tables.items():
            source = at("tables", name)
            table = read_table(name, pde, locate(entry.file), partial(self.number, source=source), source)
            self.scope.declare(name, table, source)
        self._declare_variables()
        self._declare_unknowns()
        self.scope.refuse_names_that_read_as_derivatives()
        self.constants = tuple(self._constant(name, fit) for name, fit in pde.fit.items())
        self.scope.modes = sum(each.modes for each in self.constants)
        self.scope.guesses = {nodes.Constant(index): each.guess for index, each in enumerate(self.constants)}

    def numbers(self, written: Any, source: Source) -> Array:
        """Return the floats of a constant number, vector or matrix."""
        value = self.compiler.value(written, source)
        with pointing(source):
            return np.reshape([as_float(values.real(entry)) for entry in values.entries(value)], values.shape(value))

    def number(self, written: Any, source: Source) -> float:
        value = self.compiler.value(written, source)
        with pointing(source):
            return as_float(values.real(value))

    def end(self, written: Any, source: Source) -> float:
        """Return an end of a range, which may be infinite."""
        if str(written).lower().strip("+-. ") in ("inf", "infinity", "∞") and written not in self.scope.names:
            return -math.inf if str(written).startswith("-") else math.inf
        value = self.number(written, source)
        return math.copysign(math.inf, value) if abs(value) >= nodes.INFINITY else value

    def range(self, written: list[Any], source: Source, infinite: bool = False) -> tuple[float, float]:
        lower, upper = (self.end(end, source) for end in written)
        if not infinite and math.isinf(upper - lower):
            raise InputError("this cannot be infinite", "Give a number. Only a variable can run to 'inf'.", source)
        if any(LARGEST_COORDINATE < abs(end) < math.inf for end in (lower, upper)):
            raise InputError(f"this range goes beyond {LARGEST_COORDINATE:g}", "Use other units, or 'inf'.", source)
        if not lower < upper:
            raise InputError(f"the range from {lower:g} to {upper:g} is empty", "Write [lower, upper].", source)
        return lower, upper

    def variables(self, names: list[str], source: Source) -> tuple[Variable, ...]:
        """Return the variables of the domain with these names, in the order given."""
        known = {variable.name: variable for variable in self.scope.variables}
        for name in names:
            if name not in known or names.count(name) > 1:
                cause = f"'{name}' is listed twice" if name in known else f"'{name}' is not a variable of the domain"
                raise InputError(cause, f"The variables are: {', '.join(known)}.", source)
        return tuple(known[name] for name in names)

    def _declare_definitions(self) -> None:
        for key, body in self.pde.define.items():
            source = self.at("define", key)
            name, parameters = key, None
            if call := re.fullmatch(r"(\w+) ?\((.*)\)", tidy(key)):
                name, parameters = call[1], tuple(each.strip() for each in call[2].split(","))
                for parameter in parameters:
                    check_name(parameter, source)
                if len(set(parameters)) < len(parameters):
                    raise InputError(f"two arguments of {name} have the same name", "Rename one.", source)
            self.scope.declare(name, Definition(body, source, parameters), source)

    def _size(self, written: Any, most: int, source: Source) -> int:
        with pointing(source):
            return 1 if written is None else values.whole(self.compiler.value(written, source), "'dim'", 1, most)

    def _declare_variables(self) -> None:
        pde, start = self.pde, 0
        for name, entry in pde.domain.items():
            source, is_time = self.at("domain", name), name == (pde.time or "t")
            if sum(each is not None for each in (entry.range, entry.normal, entry.lognormal)) != 1:
                cause = f"'{name}' needs either a range or 'normal' or 'lognormal'"
                raise InputError(cause, f"Write {name}: [0, 1].", source)
            if is_time and (entry.dim is not None or entry.range is None):
                raise InputError("time must be one variable with a range", f"Write {name}: [0, 1].", source)
            columns = range(start, start := start + self._size(entry.dim, MAX_COLUMNS, source))
            self.scope.declare(
                name, Variable(name, columns, entry.dim is not None, "time" if is_time else "space"), source
            )
        for name, parameter in pde.parameters.items():
            source = self.at("parameters", name)
            columns = range(start, start := start + self._size(parameter.dim, MAX_COLUMNS, source))
            self.scope.declare(name, Variable(name, columns, parameter.dim is not None, "parameter"), source)
        if start > MAX_COLUMNS:
            raise InputError(f"the domain has more than {MAX_COLUMNS} dimensions", "Use fewer.", self.at("domain"))
        self.variables([pde.time] if pde.time else [], self.at("time"))

    def _declare_unknowns(self) -> None:
        jets = (Leaf(nodes.Jet(component)) for component in count())
        total = 0
        for name, options in self.pde.unknowns.items():
            source = self.at("unknowns", name)
            size = self._size(options.dim, MAX_COMPONENTS, source)
            if (total := total + size * (1 + options.complex)) > MAX_COMPONENTS:
                raise InputError(f"there are more than {MAX_COMPONENTS} real unknowns", "Use fewer.", source)
            entries = [Complex(next(jets), next(jets)) if options.complex else next(jets) for _ in range(size)]
            if options.of == []:
                raise InputError(f"'{name}' depends on no variable", "List an unknown constant under 'fit'.", source)
            parameters = tuple(self.scope.names[each] for each in options.of or () if each in self.pde.parameters)
            listed = [each for each in options.of or () if each not in self.pde.parameters]
            own = self.variables(listed, source) if options.of else self.scope.variables
            arguments = tuple(variable for variable in self.scope.variables if variable in own)
            if tuple(own) != arguments:
                fix = f"Write of: [{', '.join(variable.name for variable in arguments)}]."
                raise InputError("'of' must list variables in the order of the domain", fix, source)
            value = entries[0] if options.dim is None else values.stack(entries)
            self.scope.declare(name, UnknownName(name, value, arguments, parameters), source)

    def _constant(self, name: str, fit: schema.Fit) -> FitConstant:
        source = self.at("fit", name)
        guess = self.number(fit.guess, source)
        lower, upper = (
            side * math.inf if end is None else self.end(end, source)
            for side, end in zip((-1, 1), fit.range, strict=True)
        )
        if not lower < guess < upper:
            raise InputError(f"the guess for {name} is not inside its range", "Guess between the two ends.", source)
        return FitConstant(
            name, guess, lower, upper, 0 if fit.modes is None else self._modes(fit.modes, source), source
        )

    def _modes(self, written: Any, source: Source) -> int:
        pde = self.pde
        obstacles = {
            "another 'fit' constant": len(pde.fit) > 1,
            "'data'": pde.data,
            "'parameters'": pde.parameters,
            "a complex unknown": self.scope.has_complex,
        }
        for obstacle in (name for name, is_there in obstacles.items() if is_there):
            fix = "Remove 'modes', and find one eigenvalue at a time from its own guess."
            raise InputError(f"'modes' is not supported together with {obstacle}", fix, source)
        with pointing(source):
            return values.whole(self.compiler.value(written, source), "'modes'", 1, MAX_MODES)


def known(expression: sympy.Basic) -> sympy.Basic:
    """Return an expression or a test, which may depend on nothing but the point."""
    if calculus.every_node(expression, _NOT_GEOMETRY):
        cause = "only variables and constants can stand here: no unknown, 'fit' constant, normal or integral"
        raise InputError(cause, "To switch on an unknown, write where(test, a, b) inside the equation.")
    return expression


def as_float(expression: sympy.Expr) -> float:
    if expression.is_Number:
        return float(expression)
    if calculus.every_node(expression, (nodes.Coordinate, *_NOT_GEOMETRY)):
        raise InputError("a constant is needed here", "Use numbers, and constants from 'define'.")
    return float(algebra.number(at_points(expression, np.zeros((1, 0)))[0]))
