"""Whether a problem has a front that one of the schemes here should follow."""

from typing import TYPE_CHECKING

import sympy

from neuralpde.errors import InputError
from neuralpde.forms.form import form_of
from neuralpde.forms.scales import Scales
from neuralpde.forms.structure import derivative_orders, find_structure
from neuralpde.language import nodes
from neuralpde.language.calculus import partial
from neuralpde.language.switches import switches_in
from neuralpde.problem.model import Problem

if TYPE_CHECKING:
    from neuralpde.elements.galerkin.fronts.capturing import ShockCapturing
    from neuralpde.elements.galerkin.fronts.evolution import Evolution
    from neuralpde.elements.galerkin.fronts.line_scheme import LineScheme
    from neuralpde.elements.galerkin.sight import Sight

    FrontChoice = tuple[ShockCapturing | LineScheme, Sight]

# Above this Péclet number, a front is far thinner than the distance that it travels.
_STEEP = 50.0


def choose_front_scheme(problem: Problem, scales: Scales) -> "FrontChoice | None":
    """Nothing else can follow a boundary that moves, so there a problem that does not suit is an error."""
    if problem.is_rewritten or (not problem.moving and not _may_have_a_front(problem)):
        return None
    # Other problems need not wait for the imports.
    from neuralpde.elements.galerkin.fronts.evolution import read_evolution
    from neuralpde.elements.galerkin.sight import Sight
    from neuralpde.elements.galerkin.statement import NoWeakForm

    try:
        evolution = read_evolution(problem, scales)
        sight = Sight.of(evolution.statement, find_structure(problem))
        is_hyperbolic = not problem.moving and derivative_orders(problem).max() == 1
        scheme = _on_cells(evolution, sight) if is_hyperbolic or len(evolution.space) > 1 else _on_a_line(evolution)
    except NoWeakForm as reason:
        if problem.moving:
            fix = "docs/fronts.md shows how to write one."
            cause = f"the boundary that moves cannot be followed, because {reason}"
            raise InputError(cause, fix, problem.moving[0].source) from None
        return None
    return (scheme, sight) if scheme else None


def _may_have_a_front(problem: Problem) -> bool:
    domain = problem.domain
    if domain.time is None or len(domain.space) not in (1, 2) or len(domain.axes) > len(domain.space) + 1:
        return False
    orders = derivative_orders(problem)
    if orders[:, domain.time].max() != 1:
        return False
    equations = [term.residual for term in problem.terms if term.kind == "equation"]
    is_linear = all(form_of(each).is_linear for each in equations)
    highest = orders[:, list(domain.space)].max(axis=1)
    if highest.max() == 1:
        # A linear law has only the jumps that its data give it. A warning may be of two conditions that disagree.
        return not is_linear or bool(problem.warnings) or any(switches_in(term.residual) for term in problem.terms)
    if highest.max() != 2 or is_linear:
        return False
    leading = [
        partial(equation, nodes.Leaf(jet))
        for equation in equations
        for jet in nodes.leaves(equation, nodes.Jet)
        if len(jet.along) == 2 or domain.time in jet.along
    ]
    return bool((highest.min() < 2 and len(domain.space) == 1) or nodes.leaves(sympy.Tuple(*leading), nodes.Jet))


def _on_cells(evolution: "Evolution", sight: "Sight") -> "ShockCapturing | None":
    from neuralpde.elements.galerkin.fronts.capturing import ShockCapturing
    from neuralpde.elements.galerkin.fronts.law import Law
    from neuralpde.elements.galerkin.fronts.spreading import Spreading
    from neuralpde.elements.galerkin.marching import Diverged

    law = Law(evolution)
    scheme = Spreading(law) if law.diffuses else ShockCapturing(law)
    try:
        return scheme if scheme.is_needed(sight) else None
    except Diverged:
        # It is not hyperbolic, or its sources change too quickly.
        return None


def _on_a_line(evolution: "Evolution") -> "LineScheme | None":
    from neuralpde.elements.galerkin.fronts.line_form import LineForm
    from neuralpde.elements.galerkin.fronts.line_scheme import LineScheme
    from neuralpde.elements.galerkin.fronts.regime import regime_of
    from neuralpde.elements.galerkin.statement import NoWeakForm

    form = LineForm(evolution)
    regimes = {field: regime_of(form, field) for field in form.diffusive}
    if not regimes or any(each.has_gap for each in regimes.values()):
        raise NoWeakForm("it may have a shock where nothing diffuses")
    reasons = {
        "a boundary moves": form.moves,
        "its diffusion is degenerate": any(each.is_degenerate for each in regimes.values()),
        "its flow carries a steep front": any(each.peclet > _STEEP for each in regimes.values()),
    }
    return next((LineScheme(form, regimes, reason) for reason, applies in reasons.items() if applies), None)
