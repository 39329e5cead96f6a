"""A compiled expression, ready to be evaluated and linearised on any field."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import sympy
from jaxtyping import Float

from neuralpde.arrays import Array, Namespace
from neuralpde.forms.field import Jets
from neuralpde.forms.integrals import with_numbers
from neuralpde.forms.known import VARYING, known_parts
from neuralpde.forms.low_rank import times
from neuralpde.forms.nonlocal_operators import QuadratureSettings, Sum, expand
from neuralpde.forms.scope import PointScope
from neuralpde.geometry.place import Points
from neuralpde.language import nodes
from neuralpde.language.calculus import partial
from neuralpde.language.evaluate import evaluate
from neuralpde.language.nodes import Jet, Leaf
from neuralpde.language.switches import switches

JetSource = Callable[[Array, Sequence[Jet]], Jets]
"""Gives jets at points. A form calls it once for each of its `sites`, in that order."""

# The step of the central difference by which a Caputo kernel is differentiated in its fitted order.
_ORDER_STEP = 1e-6


class Batch(NamedTuple):
    """A form's points, with everything that does not depend on the solution worked out. It is a JAX pytree."""

    points: Float[Array, "points columns"]
    known: tuple[Array, ...]
    operators: tuple[tuple[Sum, "Batch"], ...]


class Stencil(NamedTuple):
    """How the rows change with the jets at one site: mix @ Σ coefficient * δjet. No `mix` means the identity."""

    points: Float[Array, "points columns"]
    coefficients: Jets
    mix: Any = None


class Linearised(NamedTuple):
    values: Float[Array, " rows"]
    stencils: list[Stencil]
    constants: Float[Array, "rows constants"]


class Form:
    """An expression split into what is known in advance, its jets, and its sums over other points.

    With `closed_caputo`, the Caputo derivative of a plain jet is asked of the field and needs no quadrature.
    """

    def __init__(self, expression: sympy.Expr, closed_caputo: bool = False) -> None:
        if closed_caputo:
            expression = expression.xreplace(dict(_closed_forms(expression)))
        expression = with_numbers(expression)
        self.known = known_parts(expression)
        self.expression = expression.xreplace(
            {part: Leaf(nodes.Bound(f"#{index}")) for index, part in enumerate(self.known)}
        )
        self.jets: tuple[Jet, ...] = tuple(nodes.leaves(expression, Jet))
        linked: list[Any] = nodes.leaves(expression, nodes.NONLOCAL)
        self.operators = tuple((node, Form(nodes.operand(node), closed_caputo)) for node in linked)

    def bind(
        self, points: Points, settings: QuadratureSettings, bound: Mapping[nodes.Bound, Array] | None = None
    ) -> Batch:
        """Work out, in NumPy, all that does not depend on the solution at these points."""
        return self._bind(PointScope(points.coordinates, points.normals, bound or {}), settings)

    def sites(self, batch: Batch) -> Iterator[tuple[Array, tuple[Jet, ...]]]:
        """Yield each array of points at which jets are needed, with those jets."""
        if self.jets:
            yield batch.points, self.jets
        for (_, form), (_, inner) in zip(self.operators, batch.operators, strict=True):
            yield from form.sites(inner)

    def evaluate(
        self, batch: Batch, jets_at: JetSource, constants: Float[Array, " constants"], xp: Namespace = np
    ) -> Float[Array, " rows"]:
        """Return the expression at each point of the batch."""
        inputs = self._local_inputs(batch, jets_at, constants)
        for (node, form), (total, inner) in zip(self.operators, batch.operators, strict=True):
            operand = form.evaluate(inner, jets_at, constants, xp)
            inputs[node] = total.add_up(total.weights_at(node, constants, xp), operand, len(batch.points), xp)
        return xp.broadcast_to(evaluate(self.expression, inputs.__getitem__, xp), batch.points.shape[:1])

    def linearise(self, batch: Batch, jets_at: JetSource, constants: Array) -> Linearised:
        """Return the values and their first derivatives, in NumPy, for an expression with no long vector.

        The slopes are symbolic, so the elements need no JAX. Networks differentiate compiled code instead.
        """
        rows = len(batch.points)
        inputs = self._local_inputs(batch, jets_at, constants)
        sums = []
        for (node, form), (total, inner) in zip(self.operators, batch.operators, strict=True):
            operand, weights = form.linearise(inner, jets_at, constants), total.weights_at(node, constants)
            inputs[node] = total.add_up(weights, operand.values, rows)
            sums.append((node, total, weights, operand))
        values = np.broadcast_to(evaluate(self.expression, inputs.__getitem__), rows)
        # An infinite slope, as of sqrt(u) at zero, gives no direction to step in.
        slopes = {
            node: np.broadcast_to(np.nan_to_num(evaluate(slope, inputs.__getitem__), posinf=0, neginf=0), rows)
            for node, slope in self._slopes.items()
        }
        stencils = [Stencil(batch.points, {jet: slopes[jet] for jet in self.jets})] if self.jets else []
        by_constant = np.zeros((rows, len(constants)))
        for constant in (node for node in slopes if isinstance(node, nodes.Constant)):
            by_constant[:, constant.index] = slopes[constant]
        for node, total, weights, operand in sums:
            mix = total.as_matrix(weights, slopes[node], len(operand.values))
            stencils += [
                each._replace(mix=mix if each.mix is None else times(mix, each.mix)) for each in operand.stencils
            ]
            by_constant += mix @ operand.constants
            for index, nudge in enumerate(_ORDER_STEP * np.eye(len(constants)) if total.kernel else ()):
                change = total.weights_at(node, constants + nudge) - total.weights_at(node, constants - nudge)
                by_constant[:, index] += slopes[node] * total.add_up(change / (2 * _ORDER_STEP), operand.values, rows)
        return Linearised(values, stencils, by_constant)

    @cached_property
    def is_linear(self) -> bool:
        """Whether the expression is affine in the solution and the `fit` constants together."""
        orders = [node.order for node, _ in self.operators if isinstance(node, nodes.Caputo)]
        if any(nodes.leaves(order, nodes.Constant) for order in orders):
            return False
        flat = _flattened(self.expression)
        slopes = [partial(flat, Leaf(node)) for node in nodes.leaves(flat, VARYING)]  # type: ignore[var-annotated]
        varying = any(nodes.leaves(each, VARYING) for each in [*slopes, *switches(flat)])
        return not varying and all(form.is_linear for _, form in self.operators)

    @cached_property
    def _slopes(self) -> dict[Any, sympy.Expr]:
        varying: list[Any] = nodes.leaves(self.expression, VARYING)
        return {node: partial(self.expression, Leaf(node)) for node in varying}

    def _bind(self, scope: PointScope, settings: QuadratureSettings) -> Batch:
        operators = []
        for node, form in self.operators:
            total, inner = expand(node, scope, settings)
            operators.append((total, form._bind(inner, settings)))
        return Batch(scope.points, tuple(scope.value(each) for each in self.known), tuple(operators))

    def _local_inputs(self, batch: Batch, jets_at: JetSource, constants: Array) -> dict[Any, Array]:
        inputs: dict[Any, Array] = {nodes.Bound(f"#{index}"): value for index, value in enumerate(batch.known)}
        inputs.update({nodes.Constant(index): constants[index] for index in range(len(constants))})
        inputs.update(jets_at(batch.points, self.jets) if self.jets else {})
        return inputs


@lru_cache(maxsize=256)
def form_of(expression: sympy.Expr) -> Form:
    """Return the form of an expression, compiling it only once."""
    return Form(expression)


def _closed_forms(expression: sympy.Expr) -> Iterator[tuple[Leaf, Leaf]]:
    for node in nodes.leaves(expression, nodes.Caputo):
        jet = getattr(node.derivative, "node", None)
        if isinstance(jet, Jet) and jet.operator is None and node.order.is_number:
            along = list(jet.along)
            for _ in range(node.whole):
                along.remove(node.column)
            # Caputo and ordinary derivatives in one variable do not commute.
            if node.column not in along:
                operator = nodes.Fractional(node.column, float(node.order), node.start)
                yield Leaf(node), Leaf(Jet(jet.component, tuple(along), operator))


def _flattened(part: sympy.Basic) -> sympy.Basic:
    """Return a scalar expression that is linear just when this one, which may hold long vectors, is."""
    if isinstance(part, nodes.Reduce):
        return _flattened(part.args[0]) ** (1 if part.args[1].name == "sum" else 2)
    if isinstance(part, nodes.Slice | nodes.MatVec):
        return _flattened(part.args[isinstance(part, nodes.MatVec)]) * Leaf(nodes.Bound(str(part)))
    return part.func(*map(_flattened, part.args)) if part.has(nodes.Reduce, nodes.Slice, nodes.MatVec) else part
