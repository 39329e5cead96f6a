"""What can be said about a problem without training: how it was understood, and what looks wrong."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sympy

from neuralpde.arrays import Array, Record
from neuralpde.elements.engine import describe_method, suits_elements
from neuralpde.errors import InputError
from neuralpde.forms.form import form_of
from neuralpde.forms.nonlocal_operators import QuadratureSettings
from neuralpde.forms.scales import Scales, find_scales, rms, row_size
from neuralpde.forms.structure import derivative_orders, find_breaks
from neuralpde.geometry.place import Points, scatter
from neuralpde.geometry.quasi_monte_carlo import needs_sampling
from neuralpde.language import calculus, nodes
from neuralpde.language.calculus import every_node
from neuralpde.language.nonlocal_values import jet_of
from neuralpde.problem.ansatz import by_unknown, for_the_network, read_ansatz
from neuralpde.problem.describe import describe
from neuralpde.problem.model import Problem, Term
from neuralpde.problem.rewriting.pipeline import component_for
from neuralpde.problem.settings import Settings
from neuralpde.solve.choice import refuse_what_networks_cannot_do, trains_network

# Quadrature of a closed form with a singular start is good to a few digits only.
_ALLOWED, _ALLOWED_NONLOCAL = 1e-7, 1e-3
# The points at which each term is tested, and the nodes in each piece of its integrals.
_POINTS, _QUADRATURE_ORDER = 256, 32


@dataclass(frozen=True)
class Report:
    """`points` holds a sample of the place of each equation and condition."""

    lines: Sequence[str]
    warnings: Sequence[str]
    points: Mapping[str, Array]
    facts: Record

    def as_record(self) -> Record:
        return {"understood": list(self.lines), "warnings": list(self.warnings), **self.facts}


def check(problem: Problem, settings: Settings | None = None) -> Report:
    """Describe a problem and test its `exact` against every term. With `settings`, say what their ansatz meets."""
    scales = find_scales(problem)
    if settings and trains_network(problem, settings):
        refuse_what_networks_cannot_do(problem, settings, scales)
    samples = [(term, scatter(term.place, _POINTS)) for term in problem.terms]
    order = int(derivative_orders(problem).max())
    linear = all(form_of(term.residual).is_linear for term in problem.terms)
    sizes = {
        each.name: {"offset": float(offset), "size": float(size)}
        for each, offset, size in zip(problem.components, scales.offsets, scales.sizes, strict=True)
    }
    misfits = list(_exact_misfits(problem, samples, scales))
    broken = [
        f"{term.source}: 'exact' does not satisfy '{term.text}': the two sides differ by {misfit:.2g} of their size"
        for term, misfit in misfits
        if misfit > (_ALLOWED_NONLOCAL if form_of(term.residual).operators else _ALLOWED)
    ]
    lines = [
        *describe(problem),
        f"{'linear' if linear else 'nonlinear'}, with derivatives up to order {order} in one variable",
        *([f"spectral elements would use {describe_method(problem, scales)}"] if suits_elements(problem) else []),
        "scales: " + ", ".join(f"{name} = {each['offset']:.3g} ± {each['size']:.3g}" for name, each in sizes.items()),
    ]
    if misfits and not broken:
        lines.append(
            f"'exact' satisfies {len(misfits)} of {len(samples)} terms"
            + ("; the rest cannot be tested" if len(misfits) < len(samples) else "")
        )
    ansatz = settings and settings.network and settings.network.ansatz
    met = for_the_network(problem, read_ansatz(problem, by_unknown(problem, ansatz))).met if ansatz else problem.met
    lines += [f"the ansatz meets '{text}'" for text in dict.fromkeys(term.text for term in met)]
    idle = ["The ansatz meets no condition, so they all stay in the loss."] if ansatz and not met else []
    if settings and settings.weights and not trains_network(problem, settings):
        idle.append("'weights' have no effect, as no network is trained. For one, add a 'network' block.")
    facts = {"order": order, "linear": linear, "scales": sizes, "exact_satisfies": not broken if misfits else None}
    points_by_text = {term.text: points.coordinates for term, points in samples}
    return Report(lines, [*problem.warnings, *dict.fromkeys(broken), *idle], points_by_text, facts)


def _exact_misfits(
    problem: Problem, samples: Sequence[tuple[Term, Points]], scales: Scales
) -> Iterator[tuple[Term, float]]:
    """Yield the relative residual of the closed form in each term that it is enough to evaluate."""
    closed = {
        jet.component: component_for(part.value, part.exact)
        for unknown in problem.unknowns
        for part in unknown.parts
        for jet in (nodes.leaves(part.value, nodes.Jet) if part.exact is not None else ())
    }
    quadrature_settings = QuadratureSettings(find_breaks(problem) if closed else [], _QUADRATURE_ORDER)
    for term, points in samples:
        components = {jet.component for jet in every_node(term.residual, nodes.Jet)}
        # On an interface one closed form cannot give the slopes of both sides.
        two_sided = len({problem.components[each].support for each in components} - {sympy.true}) > 1
        if not components <= closed.keys() or two_sided or every_node(term.residual, nodes.Constant):
            continue
        try:
            form = form_of(calculus.replace_leaves(term.residual, lambda node: _closed_jet(node, closed)))
        except InputError:
            continue
        # The fixed rule in many dimensions is too rough to fault a closed form.
        if needs_sampling(problem.domain) and every_node(term.residual, nodes.PlaceIntegral):
            continue
        residual = form.evaluate(form.bind(points, quadrature_settings), lambda at, wanted: {}, scales.constants)
        yield term, rms(residual) / row_size(problem, term.residual, points, scales)


def _closed_jet(node: Any, closed: Mapping[int, sympy.Expr]) -> sympy.Expr | None:
    return jet_of(closed[node.component], node) if isinstance(node, nodes.Jet) else None
