"""A `pde` block to a `Problem`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import sympy

from neuralpde.arrays import Array
from neuralpde.errors import InputError, Source
from neuralpde.language import algebra, calculus, complex_numbers, nodes, values
from neuralpde.language.compiler import Compiler
from neuralpde.language.context import pointing
from neuralpde.language.nodes import Leaf
from neuralpde.language.operators import derivatives_kept_whole
from neuralpde.language.scope import Definition, UnknownName
from neuralpde.language.syntax import parse, tidy
from neuralpde.problem import defined_ansatz, schema
from neuralpde.problem.ansatz import always_holds
from neuralpde.problem.axes import domain_of
from neuralpde.problem.checks import coverage, faults
from neuralpde.problem.checks.reach import check_reach
from neuralpde.problem.declarations import Declarations, known
from neuralpde.problem.delays import at_constants, has_fitted_delay, refuse_fitted_delays, with_fitted_delays
from neuralpde.problem.files.measurements import read_measurements
from neuralpde.problem.model import Component, Measurements, Part, Problem, Term, Unknown
from neuralpde.problem.places import Places, Site
from neuralpde.problem.plots import read_plots
from neuralpde.problem.rewriting import jumps, moving
from neuralpde.problem.rewriting.exterior import ball_of
from neuralpde.problem.rewriting.infinite import Infinite
from neuralpde.problem.rewriting.materials import Materials
from neuralpde.problem.rewriting.multipliers import with_first_multipliers
from neuralpde.problem.rewriting.optimality import Optimality
from neuralpde.problem.rewriting.pipeline import Rewriting, component_for
from neuralpde.problem.rewriting.walls import up_to_walls
from neuralpde.problem.statements import Kind, Statement, read_statements, without_absent

MAX_TERMS = 1000


@algebra.limited_work()
def build_problem(pde: schema.Pde, at: Callable[..., Source], locate: Callable[[str], Path]) -> Problem:
    """`at(*key)` gives the source of an entry of `pde`, and `locate` finds a file that it names."""
    with pointing(at()):
        return _Builder(Declarations(pde, at, locate)).problem()


class _Builder:
    def __init__(self, declared: Declarations) -> None:
        self.declared, self.pde, self.at = declared, declared.pde, declared.at
        self.scope, self.compiler = declared.scope, declared.compiler
        self.closed_forms = cache(self._closed_forms)
        self.scope.closed_form = self._closed_form
        self.infinite = Infinite(declared, domain_of(declared))
        self.domain = self.infinite.domain
        self.places = Places(declared, self.domain, self.infinite.site)
        self.scope.ball = partial(ball_of, self.places)
        for name, meaning in self.scope.names.items():
            if isinstance(meaning, Definition):
                self._check_definition(name, meaning)
        written = self._written()
        self.factors = {index: self.infinite.value(each) for index, each in defined_ansatz.factors(declared).items()}
        self.optimality = None if self.pde.minimize is None else self._optimality(written)
        self.rewriting = Rewriting([*written, *(self.optimality.statements if self.optimality else ())], self.places)
        self.statements = self.rewriting.statements
        self.is_rewritten = bool(self.infinite.stretches) or self.statements != written
        self.components = [replace(each, factor=self.factors.get(n)) for n, each in enumerate(self._components())]
        # Such a condition has only rounding left in it, which scaling would blow up.
        self.met = [each for each in self.statements if self.factors and self._always_holds(each)]
        self.statements = [each for each in self.statements if not any(each is met for met in self.met)]
        self.materials = Materials(self.statements, self.components, self.places)

    def problem(self) -> Problem:
        on_fronts = [each for each in self.statements if moving.reads_at_a_front(each.residual)]
        terms = [term for each in self.statements if each not in on_fronts for term in self.materials.terms(each)]
        terms = [moving.confined(term, self.places) for term in terms]
        moves = tuple(each.term(each.residual) for each in self.statements if each.between or each in on_fronts)
        if moves and self.is_rewritten:
            cause = "a boundary that moves is not supported with an infinite range, 'delta' or 'minimize'"
            raise InputError(cause, "Use a range that is long enough, or a narrow Gaussian.", moves[0].source)
        terms += [*self.materials.interface_terms(), *self._absent_variable_terms()]
        for term in terms:
            with pointing(term.source):
                faults.check_term(term.residual, term.place, self.places)
        unknowns = self._unknowns()
        warnings: list[str] = []
        data, reference = (tuple(self._measurements(key, unknowns, warnings)) for key in ("data", "reference"))
        smooth = [replace(each, residual=calculus.take_slopes(each.residual)) for each in self.statements]
        if not data:
            refuse_fitted_delays(terms, "without 'data'", "Give measurements, or rescale the variable.")
        used = [term.residual for term in terms] + [each.expression for each in data]
        faults.check_everything_is_used([each.residual for each in smooth], used, self.declared)
        warnings += coverage.disagreements(smooth, self.places)
        shortages = () if data or moves else tuple(coverage.missing_conditions(smooth, self.components, self.places))
        warnings += [each.text for each in shortages]
        constants = faults.with_order_ranges(used, self.declared)
        if self.optimality:
            constants = with_first_multipliers(constants, self.optimality.objective, terms, self.components)
        return Problem(
            domain=self.domain,
            inside=self.places.inside,
            contains=self.places.region.contains,
            components=self.materials.components(),
            unknowns=unknowns,
            terms=tuple(terms),
            parse=algebra.limited_work()(partial(self.parse, source=Source("expression"))),
            constants=constants,
            data=data,
            reference=reference,
            outputs=dict(self._outputs()),
            warnings=tuple(dict.fromkeys(warnings)),
            shortages=shortages,
            plots=tuple(read_plots(self.places, self.parse)),
            moving=moves,
            as_written=cache(self._as_written),
            is_rewritten=self.is_rewritten,
            met=tuple(each.term(each.residual) for each in self.met),
            objective=self.optimality.objective if self.optimality else None,
            check_delays=partial(self._check_delays, with_fitted_delays(terms)),
        )

    @algebra.limited_work()
    def _as_written(self) -> tuple[Term, ...]:
        # A new compiler, as this one remembers the definitions with their derivatives worked out.
        places = copy(self.places)
        places.declared = copy(self.declared)
        places.declared.compiler = Compiler(self.scope)
        with derivatives_kept_whole():
            equations = [each.term(each.residual) for each in self._equations_as_typed(places)]
        conditions = [each for each in self.statements if each.kind == "condition"]
        return *equations, *(each.term(calculus.take_slopes(each.residual)) for each in conditions)

    def _optimality(self, written: Sequence[Statement]) -> Optimality:
        source = self.at("minimize")
        with pointing(source):
            cost, *others = self._parts("", self.pde.minimize, source).values()
            if others:
                raise InputError("what is minimized is not one real number", "Take one part of it, or its norm.")
            self.pde.outputs.setdefault("minimum", self.pde.minimize)
            return Optimality(cost, written, self.places)

    def _check_delays(self, terms: Sequence[Term], constants: Array) -> None:
        for term in terms:
            check_reach(at_constants(term.residual, constants), term.place, self.places)

    def _solved_for(self, expression: sympy.Expr) -> sympy.Expr:
        """Return a value to report in the final components."""
        return self.materials.anywhere(self.rewriting.value(expression))

    def _always_holds(self, statement: Statement) -> bool:
        return statement.kind == "condition" and always_holds(statement.residual, statement.place, self.places.inside)

    def _check_definition(self, name: str, definition: Definition) -> None:
        if definition.parameters is None:
            with pointing(definition.source):
                self.compiler.defined(name)
        elif isinstance(definition.body, str):
            parse(definition.body, definition.source)

    def _written(self) -> list[Statement]:
        equations = [*self._statements("equation", "equations")]
        has_materials = any(nodes.leaves(each.residual, calculus.Slope) for each in equations)
        if has_materials and (extended := up_to_walls([*self._equations_as_typed(self.places)], self.places)):
            # Not afterwards, since a definition at a point on a wall is worked out as it is compiled.
            self.compiler.rewrite_choices(extended)
            equations = [*self._statements("equation", "equations")]
        return [*equations, *self._statements("condition", "conditions")]

    def _equations_as_typed(self, places: Places) -> Iterator[Statement]:
        for index, text in enumerate(self.pde.equations):
            yield from read_statements(text, "equation", self.at("equations", index), places)

    def _statements(self, kind: Kind, key: str) -> Iterator[Statement]:
        count = 0
        for index, text in enumerate(getattr(self.pde, key)):
            for statement in read_statements(text, kind, self.at(key, index), self.places):
                with pointing(statement.source):
                    if (count := count + 1) > MAX_TERMS:
                        raise InputError(f"there are more than {MAX_TERMS} scalar {key}", "Use fewer.")
                    if (mapped := self.infinite.statement(statement)) is None:
                        continue
                    residual = without_absent(jumps.settle(mapped.residual, self.places, mapped.site), self.places)
                yield replace(mapped, residual=residual, entry=index)

    def _like(self, unknown: UnknownName, written: Any, source: Source) -> list[sympy.Expr]:
        """Return the real parts of a value that stands for an unknown, and does not depend on any."""
        value = self.compiler.value(written, source)

        def part(own: complex_numbers.Scalar, given: complex_numbers.Scalar) -> complex_numbers.Scalar:
            if complex_numbers.are_real(own):
                return complex_numbers.only_real(given)
            return complex_numbers.Complex(complex_numbers.real_part(given), complex_numbers.imaginary_part(given))

        with pointing(source):
            if values.shape(value) not in ((), values.shape(unknown.value)):
                raise InputError(
                    f"{unknown.name} is {values.kind(unknown.value)}, not {values.kind(value)}", "Correct it."
                )
            found = values.real_parts(values.each(part, unknown.value, value))
            parts = [calculus.take_slopes(each) for each in found]
            if any(
                calculus.every_node(each, (nodes.Jet, nodes.Constant)) or nodes.leaves(each, nodes.Normal)
                for each in parts
            ):
                raise InputError("this cannot depend on an unknown, a 'fit' constant or the normal", "Write it out.")
            allowed = self.scope.columns_of(_components_of(unknown)[0])
            if any(self.scope.columns_read(each) - allowed for each in parts):
                raise InputError(f"this depends on a variable that {unknown.name} does not have", "Check 'of'.")
            return parts

    def _closed_forms(self, name: str) -> list[sympy.Expr]:
        with self.compiler.opening(f"exact({name})"):
            return self._like(self.scope.names[name], self.pde.exact[name], self.at("exact", name))

    def _closed_form(self, component: int) -> sympy.Expr:
        unknown = self.scope.unknown_of(component)
        if unknown.name not in self.pde.exact:
            raise InputError(f"exact(...) needs a closed form for {unknown.name}", "Give one under 'exact'.")
        return self.closed_forms(unknown.name)[_components_of(unknown).index(component)]

    def _components(self) -> Iterator[Component]:
        for unknown in self.scope.of_kind(UnknownName):
            options, source = self.pde.unknowns[unknown.name], self.at("unknowns", unknown.name, "guess")
            labels = values.labelled_parts(unknown.name, unknown.value)
            with pointing(source):
                given = None if options.guess is None else [*map(known, self._like(unknown, options.guess, source))]
            columns = tuple(sorted(self.scope.columns_of(_components_of(unknown)[0])))
            of = columns if len(columns) < len(self.domain.axes) else None
            for index, (label, jet) in enumerate(labels.items()):
                support = self.rewriting.supports.tests.get(jet.node.component, sympy.true)
                yield Component(label, given and self._start(jet, given[index]), support, of)

    def _start(self, jet: sympy.Expr, guess: sympy.Expr) -> sympy.Expr:
        """Return the guess for a component, given that for its unknown."""
        start = component_for(self.rewriting.value(self.infinite.value(jet)), self.infinite.value(guess))
        return self.scope.at_guesses(start)

    def _absent_variable_terms(self) -> Iterator[Term]:
        """Say that an unknown of some variables is constant along the rest, for fields that take every column."""
        for index, component in enumerate(self.components):
            own = range(len(self.domain.axes)) if component.of is None else component.of
            source = self.at("unknowns", self.scope.unknown_of(index).name)
            for column, axis in enumerate(self.domain.axes):
                if column not in own:
                    slope = self.materials.anywhere(Leaf(nodes.Jet(index, (column,))))
                    yield Term(
                        slope, self.places.inside, "equation", f"diff({component.name}, {axis.name}) = 0", source
                    )

    def _unknowns(self) -> tuple[Unknown, ...]:
        for name in self.pde.exact.keys() - self.pde.unknowns.keys():
            fix = f"The unknowns are: {', '.join(self.pde.unknowns)}."
            raise InputError(f"'{name}' is not an unknown", fix, self.at("exact", name))
        found = []
        for unknown in self.scope.of_kind(UnknownName):
            jets = values.labelled_parts(unknown.name, unknown.value)
            forms = self.closed_forms(unknown.name) if unknown.name in self.pde.exact else [None] * len(jets)
            own = [self._solved_for(self.infinite.value(jet)) for jet in jets.values()]
            parts = map(Part, jets, own, [None if each is None else self.infinite.value(each) for each in forms])
            components = _components_of(unknown)
            weight = self.rewriting.supports.indicator(components) * self.infinite.decay(components)
            found.append(Unknown(unknown.name, tuple(parts), weight))
        return tuple(found)

    def _measurements(self, key: str, unknowns: tuple[Unknown, ...], warnings: list[str]) -> Iterator[Measurements]:
        for index, entry in enumerate(getattr(self.pde, key)):
            columns = read_measurements(entry, self.at(key, index), self.places, unknowns, self.parse, warnings)
            yield from (replace(each, entry=index) for each in columns)

    def _parts(self, label: str, written: Any, source: Source) -> dict[str, sympy.Expr]:
        """Return the real parts of a value to report, in the components as declared."""
        value = self.compiler.value(written, source)
        with pointing(replace(source, text=tidy(str(written)))):
            parts = values.labelled_parts(label, value)
            if any(nodes.leaves(part, nodes.Normal) for part in parts.values()):
                raise InputError("the normal has no value here", "Use it within integral(f on PLACE), or write u_x.")
            if any(map(has_fitted_delay, parts.values())):
                cause = "a point that depends on a 'fit' constant can stand only in an equation or a condition"
                raise InputError(cause, "Write the point as a number.")
            parts = {name: self.infinite.value(part) for name, part in parts.items()}
            settled = {name: jumps.settle(part, self.places, Site(), pointwise=True) for name, part in parts.items()}
            return {name: without_absent(part, self.places) for name, part in settled.items()}

    def parse(self, text: str, source: Source) -> Mapping[str, sympy.Expr]:
        parts = self._parts(tidy(text), text, source)
        with pointing(replace(source, text=tidy(text))):
            for part in parts.values():
                check_reach(part, self.places.inside, self.places)
            return {label: self._solved_for(part) for label, part in parts.items()}

    def _outputs(self) -> Iterator[tuple[str, sympy.Expr]]:
        variables = set(self.scope.variable_columns)
        for name, written in self.pde.outputs.items():
            source = self.at("outputs", name)
            for label, part in self._parts(name, written, source).items():
                if left := self.scope.columns_read(part) & variables:
                    cause = f"'{name}' is not one number: it depends on {self.scope.variable_at(min(left)).name}"
                    raise InputError(cause, "Take it at a point, as in u(1, 0.5), or integrate it.", source)
                with pointing(source):
                    check_reach(part, self.places.inside, self.places, self.rewriting.supports.closures)
                    output = algebra.checked(self._solved_for(part))
                yield label, output


def _components_of(unknown: UnknownName) -> list[int]:
    return [jet.node.component for jet in values.real_parts(unknown.value)]
