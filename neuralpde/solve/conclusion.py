"""From what the stages found to an outcome with its verdict."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from neuralpde.accuracy.assessment import Assessment, Fault
from neuralpde.accuracy.norms import Gap, gaps, graded_grid
from neuralpde.accuracy.outcome import Outcome
from neuralpde.accuracy.verdict import by_size
from neuralpde.forms.scales import Scales
from neuralpde.forms.solution import Solution
from neuralpde.geometry.place import scatter
from neuralpde.language import nodes
from neuralpde.problem.settings import Settings
from neuralpde.solve.network_stage import Network


def with_elements(network: Network | None, found: Assessment, settings: Settings, scales: Scales) -> Outcome:
    """Judge the elements' solution, or the network that they corrected or measured."""
    solution, errors, notes, engine = found.solution, dict(found.gaps), found.notes, "elements"
    own: dict[str, Gap] = {}
    if network:
        apart = gaps(network.solution, found.improved, graded_grid(solution.problem, 0), scales)
        own = _combined(apart, errors)
        helps = not found.fault and _worst(errors) < _worst(apart)
        engine = "network+elements" if settings.correction and helps else "network"
        if engine == "network":
            solution, errors = network.solution, own
        if settings.correction and not helps:
            notes = (*notes, "The correction was dropped, as it could not be shown to improve on the network.")
    if found.noise:
        errors, own = _combined(errors, found.noise), _combined(own, found.noise)
    verdict, messages = by_size(errors, settings.accept)
    if fault := found.fault or next(_tables_overrun(solution), None):
        verdict, messages = fault.verdict, [fault.message]

    def trusted(errors: Mapping[str, Gap]) -> dict[str, float | None]:
        return {name: None if fault else float(each.relative) for name, each in errors.items()}

    outputs, better = solution.outputs(), found.improved.outputs()
    return Outcome(
        solution,
        verdict,
        (*messages, *notes),
        estimates=trusted(errors),
        network_estimates=trusted(own),
        improved=None if fault else found.improved,
        network=network.solution if network and engine != "network" else None,
        standard_errors=found.standard_errors,
        outputs=outputs,
        output_errors={name: None if fault else abs(each - better[name]) for name, each in outputs.items()},
        method={"engine": engine, "device": "cpu", **(network.method if network else {}), **found.method},
    )


def without_elements(network: Network, settings: Settings) -> Outcome:
    """Judge a network that no elements can measure."""
    outcome = _along_paths(network, settings)
    return replace(outcome, network_estimates=outcome.estimates, method={"engine": "network", **network.method})


def _along_paths(network: Network, settings: Settings) -> Outcome:
    solution = network.solution
    estimates: dict[str, float | None] = {unknown.name: None for unknown in solution.problem.unknowns}
    if network.diverged:
        message = "Training diverged, and the last finite weights were kept. Try a smaller learning rate."
        return Outcome(solution, "diverged", (message,), estimates)
    # There is no probe here, but in time the count is enough.
    time = solution.problem.domain.time
    for shortage in (each for each in solution.problem.shortages if time is not None and each.column == time):
        message = f"The problem has many solutions. {shortage.text}"
        return Outcome(solution, "undetermined", (message,), estimates)
    from neuralpde.networks.dimensions.estimate import estimate_along_paths

    estimates = estimate_along_paths(solution, settings.seed)
    known = {
        name: Gap(each, each * _norm_over_variation(solution, name))
        for name, each in estimates.items()
        if each is not None
    }
    if len(known) < len(estimates):
        message = "No error estimate applies to this problem. Compare runs with other seeds, or give a reference."
        return Outcome(solution, "unverified", (message,), estimates)
    verdict, messages = by_size(known, settings.accept)
    return Outcome(solution, verdict, tuple(messages), estimates)


def _norm_over_variation(solution: Solution, name: str) -> float:
    points = scatter(solution.problem.inside, 1024).coordinates
    unknown = next(each for each in solution.problem.unknowns if each.name == name)
    values = np.array([solution.evaluate(part.value, points) for part in unknown.parts])
    return float(np.sqrt(np.mean(values**2) / max(np.mean(values.var(axis=1)), 1e-300)))


def _worst(errors: Mapping[str, Gap]) -> float:
    return max(each.worst for each in errors.values())


def _combined(first: Mapping[str, Gap], second: Mapping[str, Gap]) -> dict[str, Gap]:
    return {name: Gap(*np.hypot(each, second[name])) for name, each in first.items()}


def _tables_overrun(solution: Solution) -> Iterator[Fault]:
    """Find tables that the solution reads outside their range, where they say nothing."""
    for term in solution.problem.terms:
        for call in term.residual.atoms(nodes.Interpolate):
            table: Any = call.args[0].node
            points = scatter(term.place, 2048)
            values = solution.evaluate(call.args[1], points.coordinates, normals=points.normals)
            slack = 1e-6 * np.ptp(table.knots)
            if values.min() < table.knots[0] - slack or values.max() > table.knots[-1] + slack:
                needed = f"from {values.min():.6g} to {values.max():.6g}"
                covered = f"{table.knots[0]:.6g} to {table.knots[-1]:.6g}"
                yield Fault(
                    "inconsistent",
                    f"The table '{table.name}' is needed {needed}, but covers only {covered}. Extend it.",
                )
