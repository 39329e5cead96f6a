"""Equations and conditions: from text to scalar residuals on a site."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import sympy

from neuralpde.errors import InputError, Source
from neuralpde.geometry.place import Place, scatter
from neuralpde.language import algebra, calculus, complex_numbers, nodes, values
from neuralpde.language.context import Context, pointing, read
from neuralpde.language.syntax import Node
from neuralpde.problem.model import Term
from neuralpde.problem.places import Places, Site
from neuralpde.problem.rewriting import moving

Kind = Literal["equation", "condition"]

Parse = Callable[[str, Source], Mapping[str, sympy.Expr]]
"""Compiles the text of a value to report, into its labelled real parts."""


@dataclass(frozen=True)
class Statement:
    """A term that still knows its site. Its jets count the components as declared, and it may hold a `Slope`."""

    residual: sympy.Expr
    site: Site
    place: Place
    kind: Kind
    text: str
    source: Source
    entry: int | None = None
    between: moving.Interval | None = None

    def term(self, residual: sympy.Expr) -> Term:
        return Term(residual, self.place, self.kind, self.text, self.source, self.entry, self.between)


def read_statements(text: str, kind: Kind, source: Source, places: Places) -> list[Statement]:
    """Return a statement for each link of a chain, each real component and each site."""
    tree, context = read(text, source)
    with pointing(context.source):
        equation, on, test = tree, None, None
        if tree.kind == "on":
            equation, on, test = tree.parts
        elif tree.kind == "where":
            equation, test = tree.parts
        if on and kind == "equation":
            raise InputError("an equation holds inside the region", "Move this to 'conditions', or write 'where TEST'.")
        sides = _sides(equation, context, places)
        between = None
        if (
            kind == "equation"
            and test
            and moving.depends_on_solution(held := places.declared.compiler.test(test, context))
        ):
            between, test = moving.interval_of(held, places), None
        if on and (front := moving.front_named(on, context, places)):
            sides, on = [values.linear(lambda part: calculus.move(part, front), side) for side in sides], None
        links = list(pairwise(sides))
        if len(sides) > 2 and not _holds_unknown(sides[-1]):
            links = [(side, sides[-1]) for side in sides[:-1]]
        statements = []
        for link, (left, right) in enumerate(links):
            if on:
                sites = places.sites(on, context)
            else:
                sites = [Site() if kind == "equation" else _implied_site([left, right], places)]
            difference = _difference(left, right)
            residuals = {
                label: without_absent(part, places) for label, part in values.labelled_parts("", difference).items()
            }
            if not any(calculus.every_node(each, (nodes.Jet, nodes.Constant)) for each in residuals.values()):
                raise InputError(
                    f"this {kind} says nothing about any unknown", "Check that the unknowns do not cancel."
                )
            for site in sites:
                site = site.within(places.test(test, context))
                place = places.occupied(places.in_columns(site))
                for label, residual in residuals.items():
                    detail = f"{f'equality {link + 1} ' * (len(links) > 1)}{label.lstrip('.')}".strip()
                    shown = context.source.text + f"  ({detail})" * bool(detail)
                    if residual.is_Number and residual != 0:
                        raise InputError(f"the part {detail} of this {kind} can never hold", "Correct it.")
                    if residual != 0:
                        at_site = _at_site(residual, site)
                        statements.append(Statement(at_site, site, place, kind, shown, context.source, between=between))
        return statements


def _sides(equation: Node, context: Context, places: Places) -> list[values.Value]:
    if equation.kind != "compare":
        raise InputError("this is not one equation", "Write LEFT = RIGHT, with one equation on each line.")
    if set(equation.words) - {"=", "=="}:
        raise InputError("inequalities are not supported", "Write an obstacle as min(f, u - g) = 0.")
    return [places.declared.compiler.visit(side, context) for side in equation.parts]


def _difference(left: values.Value, right: values.Value) -> values.Value:
    for one, other in ((left, right), (right, left)):
        is_constant = not values.shape(other) and not _holds_unknown(other)
        if (
            values.shape(one) not in ((), (1,))
            and not values.shape(other)
            and not (is_constant and _holds_unknown(one))
        ):
            raise InputError(f"one side is {values.kind(one)}, and the other a number", "Make the sizes agree.")
    return values.each(complex_numbers.subtract, left, right)


def _holds_unknown(value: values.Value) -> bool:
    return any(calculus.every_node(part, nodes.Jet) for part in values.real_parts(value))


def _implied_site(sides: list[values.Value], places: Places) -> Site:
    """Return where a condition with no `on` holds: at its first call, or else over the variables that it has."""
    parts = [part for side in sides for part in values.real_parts(side)]
    calls = [moved for part in parts for moved in nodes.leaves(part, nodes.Moved)]
    left = set().union(*(places.scope.columns_read(nodes.Leaf(call)) for call in calls))
    for call in calls:
        if pinned := {column: float(to) for column, to in call.targets if to.is_Number and column not in left}:
            return Site(pinned=pinned)
    if any(map(moving.reads_at_a_front, parts)):
        return Site()
    read_columns = set().union(*map(places.scope.columns_read, parts))
    absent = [column for column in places.scope.variable_columns if column not in read_columns]
    if calls and not absent:
        return Site()
    if not absent or any(nodes.leaves(part, nodes.Jet) for part in parts):
        raise InputError(
            "this condition does not say where it holds", "Add 'on boundary' or 'on x = 0', or write u(0, x)."
        )
    point = scatter(places.inside, 1).coordinates[0]
    return Site(pinned={column: float(point[column]) for column in absent})


def _at_site(residual: sympy.Expr, site: Site) -> sympy.Expr:
    """Return the residual without the moves that lead to where it already is."""

    def unmoved(part: sympy.Basic) -> sympy.Expr | None:
        node = algebra.node_of(part)
        if not isinstance(node, nodes.Moved):
            return None
        pairs = [
            (column, to) for column, to in node.targets if not (to.is_Number and site.pinned.get(column) == float(to))
        ]
        return calculus.move(node.body, dict(pairs))

    return algebra.rewrite(residual, unmoved)


def without_absent(expression: sympy.Expr, places: Places) -> sympy.Expr:
    """Return the expression with zero for each derivative along a variable that its unknown does not have."""
    if all(options.of is None for options in places.declared.pde.unknowns.values()):
        return expression

    def zero(node: Any) -> sympy.Expr | None:
        if not isinstance(node, nodes.Jet):
            return None
        along = {*node.along, *getattr(node.operator, "columns", ())[:1]}
        return algebra.ZERO if along - places.scope.columns_of(node.component) else None

    return calculus.replace_leaves(expression, zero)
