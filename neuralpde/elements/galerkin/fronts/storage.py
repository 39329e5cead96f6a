"""What an equation conserves, as a known weight times a density, and the field that keeps the integral of a density.

Interpolating ρ and u does not keep the integral of ρu. So the density is saved, and the unknowns are found from it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import sympy
from jaxtyping import Bool

from neuralpde.arrays import Array, Namespace, Record
from neuralpde.elements.galerkin.fronts.evolution import Evolution, read_evolution
from neuralpde.elements.galerkin.tape import Tape
from neuralpde.forms.ansatz import AnsatzField
from neuralpde.forms.field import Field, Jets, load_field
from neuralpde.forms.scales import find_scales
from neuralpde.language import nodes
from neuralpde.language.calculus import partial, substitute
from neuralpde.language.evaluate import evaluate
from neuralpde.language.nodes import Coordinate, Jet, Leaf
from neuralpde.problem.model import Problem

# Newton's method stops at this share of the largest density, or after this many trials.
_CONVERGED, _MOST_TRIALS = 1e-15, 30
# Short of that, it has still found a root if it left no more than this share of the first misfit.
_FOUND = 1e-4

TRACE = 1e-6
"""Below this share of its largest value, a depth or a density is too small for a velocity to mean anything."""


class Storage(NamedTuple):
    """M = `weight` * `density`. The weight depends on space alone: a radius, a cross-section or a porosity."""

    weight: sympy.Expr
    density: sympy.Expr

    @classmethod
    def of(cls, stored: sympy.Expr, evolution: Evolution) -> "Storage":
        changing = [Leaf(node) for node in (*nodes.leaves(stored, Jet), Coordinate(evolution.time))]
        if len(changing) == 1:
            return cls(sympy.S.One, stored)
        return cls(*sympy.factor_terms(stored).as_independent(*changing, as_Add=False))

    @property
    def is_weighted(self) -> bool:
        return not self.weight.is_number

    @property
    def is_uniform(self) -> bool:
        """Whether the density is the same function of the unknowns at every place and time."""
        return not nodes.leaves(self.density, Coordinate)

    @property
    def is_linear(self) -> bool:
        return not any(nodes.leaves(partial(self.density, Leaf(jet)), Jet) for jet in nodes.leaves(self.density, Jet))


def explicit_inverses(densities: Mapping[int, sympy.Expr]) -> dict[int, sympy.Expr] | None:
    """Return each unknown as a formula in which `Jet(i)` stands for density i, or None if one is not linear in its own.

    Each density may read the unknowns that are listed before it.
    """
    inverses: dict[int, sympy.Expr] = {}
    for component, density in densities.items():
        own = Jet(component)
        capacity, rest = partial(density, Leaf(own)), substitute(density, {own: sympy.S.Zero})
        if capacity.has(Leaf(own)):
            return None
        earlier = {Leaf(Jet(each)): inverse for each, inverse in inverses.items()}
        inverses[component] = (Leaf(own) - rest.xreplace(earlier)) / capacity.xreplace(earlier)
    return inverses


@dataclass(frozen=True, eq=False)
class RecoveredField:
    """The unknowns that have the densities which `kept` holds. Its mesh and its norm are those of `kept`.

    If `is_explicit`, each density takes the place of its unknown there. Otherwise the densities follow the unknowns,
    which give the derivatives and start Newton's method. A loaded field works once it is `bound_to` its problem.
    """

    kept: Field
    is_explicit: bool
    densities: Mapping[int, sympy.Expr] = field(default_factory=dict)
    aliases: tuple[int, ...] = ()

    def jets(self, points: Array, wanted: Sequence[Jet], xp: Namespace = np) -> Jets:
        if self.is_explicit:
            return self._by_formula.jets(points, wanted, xp)
        settled = [jet for jet in wanted if not jet.along and self.aliases[jet.component] in self.densities]
        if not settled:
            return self.kept.jets(points, wanted, xp)
        guesses = {Jet(each): Jet(self.aliases.index(each)) for each in set(self.aliases)}
        densities = [Jet(len(self.aliases) + row) for row in range(len(self.densities))]
        found = self.kept.jets(points, list(dict.fromkeys([*wanted, *guesses.values(), *densities])), xp)
        values = {jet: found[guess] for jet, guess in guesses.items()}
        # Values that JAX traces cannot steer a loop. The guess is as accurate, and only conserves less well.
        if xp is np:
            with np.errstate(all="ignore"):
                self._settle(values, [found[each] for each in densities])
        return {jet: values[Jet(self.aliases[jet.component])] if jet in settled else found[jet] for jet in wanted}

    def is_decided(self, component: int, points: Array) -> Bool[Array, " points"]:
        """Say where an unknown's density is more than a trace of something times that unknown."""
        if not self.is_explicit or component not in self.densities:
            return np.ones(len(points), bool)
        capacity = partial(self.densities[component], Leaf(Jet(component)))
        found = np.abs(evaluate(capacity, self.jets(points, nodes.leaves(capacity, Jet)).__getitem__))
        return np.broadcast_to(found > TRACE * np.max(found), len(points))

    def __getattr__(self, name: str) -> Any:
        if name not in ("edges", "lower", "upper", "degree", "norm", "span"):
            raise AttributeError(name)
        return getattr(self.kept, name)

    def save(self) -> Record:
        return {"kind": "recovered", "kept": self.kept.save(), "is_explicit": self.is_explicit}

    @classmethod
    def load(cls, record: Record) -> "RecoveredField":
        return cls(load_field(record["kept"]), bool(record["is_explicit"]))

    def bound_to(self, problem: Problem) -> "RecoveredField":
        from neuralpde.elements.galerkin.fronts.law import Law
        from neuralpde.elements.galerkin.fronts.line_field import LineField
        from neuralpde.elements.galerkin.fronts.line_form import LineForm

        with np.errstate(all="ignore"):
            evolution = read_evolution(problem, find_scales(problem))
            form = LineForm(evolution) if isinstance(self.kept, LineField) else Law(evolution)
        return replace(self, densities=form.saved_densities, aliases=evolution.aliases)

    @cached_property
    def _by_formula(self) -> AnsatzField:
        return AnsatzField(self.kept, {}, explicit_inverses(self.densities))

    @cached_property
    def _tapes(self) -> dict[Jet, Tape]:
        return {Jet(own): Tape([each, partial(each, Leaf(Jet(own)))]) for own, each in self.densities.items()}

    def _settle(self, values: Jets, densities: list[Array]) -> None:
        """Move each unknown in turn by Newton's method, halving the steps that do not bring its density nearer.

        Where no value has that density, or a whole range does, as in saturated soil, the guess is kept.
        """
        guesses = dict(values)
        shares = {jet: np.ones(len(densities[0])) for jet in self._tapes}
        is_met = {}
        for _ in range(_MOST_TRIALS):
            for (jet, tape), wanted in zip(self._tapes.items(), densities, strict=True):
                density, capacity = tape(values.__getitem__)
                is_met[jet] = np.abs(density - wanted) <= _CONVERGED * np.abs(wanted).max(initial=0)
                trial = values[jet] - shares[jet] * (density - wanted) / capacity
                misfit = tape((values | {jet: trial}).__getitem__)[0] - wanted
                is_nearer = (np.abs(misfit) < np.abs(density - wanted)) & np.isfinite(trial) & ~is_met[jet]
                values[jet] = np.where(is_nearer, trial, values[jet])
                shares[jet] = np.where(is_nearer | is_met[jet], 1.0, shares[jet] / 4)
            if all((is_met[jet] | (shares[jet] < _FOUND)).all() for jet in shares):
                break
        for (jet, tape), wanted in zip(self._tapes.items(), densities, strict=True):
            before, after = (np.abs(tape(each.__getitem__)[0] - wanted) for each in (guesses, values))
            values[jet] = np.where(is_met[jet] | (after < _FOUND * before), values[jet], guesses[jet])
