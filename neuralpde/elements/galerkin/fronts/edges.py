"""The conditions on one face of the box, as the state of a ghost cell beyond it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import numpy as np
import sympy

from neuralpde.accuracy.assessment import Fault
from neuralpde.arrays import Array
from neuralpde.elements.galerkin.fronts.law import Formulas, Law, Place, States
from neuralpde.elements.galerkin.statement import NoWeakForm
from neuralpde.geometry.patchwork import Patchwork
from neuralpde.geometry.place import Where
from neuralpde.language import nodes
from neuralpde.language.calculus import partial, substitute
from neuralpde.language.nodes import Coordinate, Jet, Leaf
from neuralpde.problem.model import Term

# A wave slower than this share of the fastest is at rest.
_AT_REST = 1e-3
# A value that no wave brings in is unmet if it is missed by this share of its unknown's size, on average.
_UNMET = 1e-2
# A root is looked for among this many values, which then close in on it this many times.
_TRIALS, _ZOOMS = 129, 4


class Given(NamedTuple):
    """`value` gives a component from the state at the edge. With none, its slope is zero, which lets waves out.

    At a `wall` the value is zero. `formula` is the value as an expression, if it has one.
    """

    term: Term
    component: int
    value: Callable[[States, Place], States] | None = None
    formula: sympy.Expr | None = None
    wall: bool = False

    @property
    def where(self) -> Where | None:
        return cast(Patchwork, self.term.place).where


@dataclass
class Log:
    """What a march saw at an edge: when a condition was first lacking, and the misfits of those to spare."""

    looks: int = 0
    lacking: tuple[float, int, int] | None = None
    misfits: dict[str, float] = field(default_factory=dict)


class Edge:
    """Arrays have the axis across the edge last, with one cell along it."""

    def __init__(self, law: Law, column: int, side: int) -> None:
        self.law, self.column, self.side, domain = law, column, side, law.evolution.problem.domain
        self.axis, self.inward = domain.axes[column], 1 - 2 * side
        self.position = (self.axis.lower, self.axis.upper)[side]
        self.is_axis = domain.coordinates != "cartesian" and (column, side, self.position) == (domain.space[0], 0, 0)
        # A value may read the components that are found before its own.
        self.given = sorted(self._read(), key=lambda each: law.order.index(each.component))
        self._read_by_fluxes = [self._read_by(each) for each in law.fluxes[column].expressions]

    def on_edge(self, inner: States, place: Place) -> States:
        """Return the state with the given values put in."""
        state, place = inner.copy(), self._at_edge(place)
        for each in self.given:
            if each.value:
                np.copyto(state[each.component], each.value(state, place)[0], where=self._holds(each, place))
        return state

    def ghost(self, inner: States, place: Place) -> States:
        """A given zero is met by reflection, so that nothing leaks through a wall. Other values are held."""
        ghost, place = self.on_edge(inner, place), self._at_edge(place)
        for component, at_wall in self._walls(inner, place):
            np.copyto(ghost[component], -inner[component], where=at_wall)
        return ghost

    def impose(self, flux: States, ghost_flux: States, place: Place) -> None:
        """Make exact each flux that the given values alone decide, such as that of a given discharge."""
        if any(each.value and not each.wall for each in self.given):
            place = self._at_edge(place)
            held, is_whole = self._held(flux, place, walls=False), self._held(flux, place).all(axis=0)
            for row, read in enumerate(self._read_by_fluxes):
                np.copyto(flux[row], ghost_flux[row], where=held[read].all(axis=0) & ~is_whole)

    def look(self, log: Log, inner: States, place: Place, sizes: Array, fastest: float) -> None:
        """Compare the number of conditions with that of the characteristics that enter."""
        on_wall, place = inner.copy(), self._at_edge(place)
        for component, at_wall in self._walls(inner, place):
            # The cell beside a wall moves a little, which is no flow through the wall.
            on_wall[component] *= ~at_wall
        entering = (self.inward * self.law.eigenvalues(on_wall, place, self.column) > _AT_REST * fastest).sum(axis=-1)
        count = sum((self._holds(each, place) for each in self.given), np.zeros_like(entering))
        log.looks += 1
        if log.lacking is None and (entering > count).any():
            worst, time = np.argmax(entering - count), float(place[Coordinate(self.law.evolution.time)])
            log.lacking = time, int(entering.flat[worst]), int(np.ravel(count)[worst])
        for each in self.given:
            if each.value:
                misfit = np.abs(inner[each.component] - each.value(inner, place)[0]) / sizes[each.component]
                spare = self._holds(each, place) & (count > np.maximum(entering, each.wall and len(inner) > 1))
                log.misfits[each.term.text] = log.misfits.get(each.term.text, 0.0) + np.mean(misfit * spare)

    def faults(self, log: Log) -> Iterator[Fault]:
        edge = f"the edge {self.axis.name} = {self.position:g}"
        if log.lacking:
            time, entering, count = log.lacking
            cause = f"at {self.law.evolution.moment(time)}, {edge} has {count} of the {entering} conditions"
            fix = f"Give a value there, or a zero slope in {self.axis.name} to let waves out."
            yield Fault("undetermined", f"The problem has many solutions: {cause} that its incoming waves need. {fix}")
        for text, misfit in log.misfits.items():
            if misfit > _UNMET * log.looks:
                cause = f"waves leave through {edge}, and bring other values than '{text}' gives"
                yield Fault("inconsistent", f"No solution was found: {cause}. An outflow needs no condition.")

    def _read(self) -> Iterator[Given]:
        for term in self.law.evolution.conditions:
            residual = self.law.evolution.on_face(term, self.column, self.side)
            if residual is not None and residual != 0:
                # A velocity q/h vanishes with q.
                yield self._solved(sympy.fraction(self.law.evolution.expanded(residual))[0], term)

    def _solved(self, residual: sympy.Expr, term: Term) -> Given:
        """Solve a condition for the last of its unknowns, as h*u = 3 for u."""
        jets = sorted(nodes.leaves(residual, Jet), key=lambda each: (each.along, self.law.order.index(each.component)))
        if jets and not nodes.leaves(residual, nodes.NONLOCAL):
            jet = jets[-1]
            slope, rest = partial(residual, Leaf(jet)), substitute(residual, {jet: sympy.S.Zero})
            is_linear = not slope.has(Leaf(jet))
            if jet.along == (self.column,) and is_linear and rest == 0:
                return Given(term, jet.component)
            if is_linear and not any(each.along for each in jets):
                wall = rest == 0 and jet.component not in self.law.positive
                return Given(term, jet.component, Formulas([-rest / slope]), -rest / slope, wall)
            if not jet.along and len(self.law.order) == 1:
                return Given(term, 0, _EnteringRoot(self, residual))
        raise NoWeakForm(f"'{term.text}' gives neither a value nor a zero slope")

    def _read_by(self, flux: sympy.Expr) -> list[int]:
        """Return the components that a flux reads, once each that is given is written as its formula."""
        read = set()
        for each in reversed(self.given):
            if (
                each.formula is not None
                and not each.wall
                and each.where is None
                and flux.has(Leaf(Jet(each.component)))
            ):
                read.add(each.component)
                flux = substitute(flux, {Jet(each.component): each.formula})
        return sorted(read | {jet.component for jet in nodes.leaves(flux, Jet)})

    def _at_edge(self, place: Place) -> Place:
        return place | {Coordinate(self.column): np.float64(self.position)}

    def _walls(self, inner: States, place: Place) -> Iterator[tuple[int, Array]]:
        """Yield each component that a wall reflects, and where. If the whole state is given, it is held instead."""
        for each in self.given:
            if each.wall:
                yield each.component, np.asarray(self._holds(each, place) & ~self._held(inner, place).all(axis=0))

    def _held(self, inner: States, place: Place, walls: bool = True) -> Array:
        held = np.zeros(inner.shape, bool)
        for each in self.given:
            if each.value and (walls or not each.wall):
                held[each.component] |= self._holds(each, place)
        return held

    def _holds(self, given: Given, place: Place) -> Array | bool:
        if given.where is None:
            return True
        points = np.stack(np.broadcast_arrays(*(place[Coordinate(each)] for each in range(len(place)))), axis=-1)
        points[..., self.law.evolution.time] += self.law.evolution.statement.origin
        return given.where.holds(points.reshape(-1, len(place))).reshape(points.shape[:-1])


class _EnteringRoot:
    """The value that meets a nonlinear condition on a single law, such as a given flux.

    Of several, it is the one whose wave enters most quickly: free traffic at an entrance, and a queue at an exit.
    """

    def __init__(self, edge: Edge, residual: sympy.Expr) -> None:
        self.edge, self.residual = edge, Formulas([residual])
        self._last: tuple[list[bytes], States] = [b""], np.zeros(0)
        self._reads = nodes.leaves(residual, Coordinate)

    def __call__(self, state: States, place: Place) -> States:
        key = [np.asarray(each).tobytes() for each in (state.shape, *map(place.__getitem__, self._reads))]
        if key != self._last[0]:
            self._last = key, self._root(state.shape[1:], place)
        return self._last[1]

    def _root(self, shape: tuple[int, ...], place: Place) -> States:
        law, column = self.edge.law, self.edge.column
        lower, upper = law.expected_range(0)
        shares = np.linspace(0, 1, _TRIALS).reshape(1, -1, *[1] * len(shape)) * np.ones(shape)
        for _ in range(_ZOOMS):
            trials = lower + (upper - lower) * shares
            misfits, speeds = self.residual(trials, place), law.speeds(trials, place, column)[0][None]
            crosses = misfits[:, 1:] * misfits[:, :-1] <= 0
            best = np.where(crosses, self.edge.inward * speeds[:, 1:], -np.inf).argmax(axis=1, keepdims=True)
            lower, upper, below, above = (
                np.take_along_axis(each, best + offset, axis=1) for each in (trials, misfits) for offset in (0, 1)
            )
        share = np.divide(below, below - above, out=np.zeros(below.shape), where=below != above)
        return np.where(below * above <= 0, lower + share * (upper - lower), np.nan)[:, 0]
