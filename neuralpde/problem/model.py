"""A problem as the solver sees it: real components, and scalar terms that must vanish on places."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import sympy

from neuralpde.arrays import Array
from neuralpde.errors import Source
from neuralpde.geometry.domain import Domain
from neuralpde.geometry.place import Place
from neuralpde.problem.plugins import Plugins
from neuralpde.problem.settings import Settings


@dataclass(frozen=True)
class Component:
    """One real function that a field supplies.

    An unknown whose slope jumps between materials has a smooth component for each, with the test that holds in that
    material as its `support`. An unknown of some variables only lists their columns in `of`.
    Under an ansatz in `define`, the equations see the component only times a known `factor`.
    """

    name: str
    guess: sympy.Expr | None = None
    support: sympy.Basic = sympy.true
    of: tuple[int, ...] | None = None
    factor: sympy.Expr | None = None


@dataclass(frozen=True)
class Part:
    """One real column of results: `u`, `psi.re` or `w[2]`. `value` is in jets; `exact` holds none, and only scores."""

    label: str
    value: sympy.Expr
    exact: sympy.Expr | None = None


@dataclass(frozen=True)
class Unknown:
    """An unknown as the user named it.

    Norms multiply it by `weight`, which is zero where it does not live, and decays where it may grow without bound.
    """

    name: str
    parts: tuple[Part, ...]
    weight: sympy.Expr = sympy.S.One


@dataclass(frozen=True)
class Term:
    """A scalar `residual` that must vanish on a place. `text` is the equation or condition as understood.

    `entry` is its position in the file's list of equations or conditions. A term that is only implied has none.
    An equation for an interval that moves holds `between` two ends. A network's loss multiplies the residual by
    `emphasis`, a known function of the point.
    """

    residual: sympy.Expr
    place: Place
    kind: Literal["equation", "condition"]
    text: str
    source: Source
    entry: int | None = None
    between: tuple[sympy.Expr, ...] | None = None
    emphasis: sympy.Expr = sympy.S.One

    @property
    def name(self) -> str:
        """Its column in the history, which it shares with the other terms of its entry."""
        return "implied" if self.entry is None else f"{self.kind}_{self.entry + 1}"

    @property
    def statement(self) -> str:
        """Its text without the note, after two spaces, that tells it from the other parts of its entry."""
        return self.text.partition("  (")[0]


@dataclass(frozen=True)
class Measurements:
    """Values of one expression at points: a column of a `data` or `reference` file, without its blank cells.

    `unknown` names the unknown that the expression is a part of, if it is one. `entry` is its file's position.
    """

    label: str
    expression: sympy.Expr
    points: Array
    values: Array
    source: Source
    sigma: Array | None = None
    unknown: str | None = None
    entry: int = 0

    @property
    def name(self) -> str:
        return f"data_{self.entry + 1}"


@dataclass(frozen=True)
class FitConstant:
    """With `modes`, it is an eigenvalue of which so many are wanted."""

    name: str
    guess: float
    lower: float = float("-inf")
    upper: float = float("inf")
    modes: int = 0
    source: Source | None = None


@dataclass(frozen=True)
class Shortage:
    """Conditions along a column, or else equations, that seem too few by count. Only the probe can tell if they are."""

    text: str
    column: int | None
    edge: float | None = None


@dataclass(frozen=True)
class Plot:
    """Labelled expressions to draw, or with none the unknowns, where some columns are `held`.

    They are drawn along a `line` between two points, or else in colour. A `vector` is then drawn in a `style`: arrows,
    streamlines, or deformed, which moves the shape by `scale` times it.
    """

    name: str
    shown: Mapping[str, sympy.Expr]
    held: Mapping[int, float] = field(default_factory=dict)
    line: Array | None = None
    style: str | None = None
    vector: tuple[sympy.Expr, ...] = ()
    scale: float | None = None


@dataclass(frozen=True)
class Objective:
    """The Lagrangian of `minimize`: densities to integrate over the box, each with the column that it pins, if any.

    The user's `components` and `constants` come before the costates and multipliers. Derived terms have this `source`.
    """

    densities: tuple[tuple[Mapping[int, float], sympy.Expr], ...]
    components: int
    constants: int
    source: Source


@dataclass(frozen=True)
class Problem:
    """`inside` is the whole region, and `contains` tests an array of points against it, boundary included.

    `outputs` do not depend on the point at which they are evaluated, except on its parameters.
    `parse` compiles a user's expression into one labelled real expression for each of its parts.
    `moving` holds the statements about a boundary that moves. Those that take a value on it are not in `terms`.
    `as_written` gives every statement in the components as declared, with each derivative of an expression a `Slope`.
    It does not hold if the problem `is_rewritten`: for an infinite range, `delta`, `minimize` and the like.
    `met` holds the conditions that were taken out of `terms`, because an ansatz meets them.
    `check_delays` raises `InputError` if these values of the `fit` constants take a point outside the region.
    """

    domain: Domain
    inside: Place
    contains: Callable[[Array], Array]
    components: tuple[Component, ...]
    unknowns: tuple[Unknown, ...]
    terms: tuple[Term, ...]
    parse: Callable[[str], Mapping[str, sympy.Expr]]
    constants: tuple[FitConstant, ...] = ()
    data: tuple[Measurements, ...] = ()
    reference: tuple[Measurements, ...] = ()
    outputs: Mapping[str, sympy.Expr] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    shortages: tuple[Shortage, ...] = ()
    plots: tuple[Plot, ...] = ()
    met: tuple[Term, ...] = ()
    moving: tuple[Term, ...] = ()
    as_written: Callable[[], tuple[Term, ...]] = tuple
    is_rewritten: bool = False
    objective: Objective | None = None
    check_delays: Callable[[Array], None] = lambda constants: None

    @property
    def modes(self) -> int:
        """How many modes are wanted, or 0 if the problem has one solution."""
        return self.constants[0].modes if self.constants else 0

    @property
    def term_names(self) -> list[str]:
        """The names by which the shares of the loss are reported."""
        return list(dict.fromkeys([*(term.name for term in self.terms), *(each.name for each in self.data)]))


@dataclass(frozen=True)
class Config:
    """A problem file, read.

    `document` is its content after overrides, as plain data. `files` maps each path written in it to the file read.
    `source` gives the place of a key in the file, and `plugins` finds the networks and optimizers that it names.
    """

    settings: Settings
    problem: Problem
    text: str
    document: Mapping[str, Any]
    files: Mapping[str, Path]
    source: Callable[..., Source]
    plugins: Plugins = field(default_factory=Plugins)
