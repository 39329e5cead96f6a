"""From what the stages found to an outcome with its verdict."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from neuralpde.accuracy.estimate import Estimate
from neuralpde.accuracy.norms import Gap, gaps, graded_grid
from neuralpde.accuracy.outcome import Outcome, Verdict
from neuralpde.accuracy.verdict import about_noise, by_size, flaw
from neuralpde.geometry.place import scatter
from neuralpde.language import nodes
from neuralpde.problem.settings import Settings
from neuralpde.solve.network_stage import Network
from neuralpde.terms.scales import Scales
from neuralpde.terms.solution import Solution
from neuralpde.training.boxes.sweep import Sweep


def with_boxes(network: Network | None, sweep: Sweep, found: Estimate, settings: Settings, scales: Scales) -> Outcome:
    assert sweep.done is not None
    solution, errors = found.solution, found.gaps
    if network and not settings.correction:
        solution = network.solution
        errors = _combined(gaps(solution, found.improved, graded_grid(solution.problem, 0), scales), errors)
    errors = _combined(errors, found.noise.gaps) if found.noise else errors
    verdict, messages = by_size(errors, settings.accept)
    if fault := flaw(found, sweep.trouble) or next(_tables_overrun(solution), None):
        verdict, messages = fault[0], [fault[1]]
    boxes = {
        "boxes": len(sweep.done),
        "degree": sweep.done.degree,
        "weights": sweep.done.weights.size,
        "tolerance": sweep.tolerance,
    }
    return Outcome(
        solution,
        verdict,
        (*messages, *(about_noise(found.noise, solution.fitted()) if found.noise else ())),
        estimates={name: None if fault else float(each.relative) for name, each in errors.items()},
        improved=None if fault else found.improved,
        network=network.solution if network and settings.correction else None,
        standard_errors=found.noise.standard_errors if found.noise else {},
        method={
            "device": "cpu",
            **(network.method if network else {}),
            "triangles": boxes,
            "probe_ratio": found.probe.weakest.ratio,
        },
    )


def without_boxes(network: Network, settings: Settings) -> Outcome:
    solution = network.solution
    estimates: dict[str, float | None] = {unknown.name: None for unknown in solution.problem.unknowns}
    if network.diverged:
        message = "Training diverged, and the last finite weights were kept. Try a smaller learning rate."
        return Outcome(solution, "diverged", (message,), estimates, method=network.method)
    # There is no probe here, but in time the count is enough.
    time = solution.problem.domain.time
    for shortage in (each for each in solution.problem.shortages if time is not None and each.column == time):
        message = f"The problem has many solutions. {shortage.text}"
        return Outcome(solution, "undetermined", (message,), estimates, method=network.method)
    from neuralpde.accuracy.paths import estimate_without_boxes

    estimates = estimate_without_boxes(solution, settings.seed)
    known = {
        name: Gap(each, each * _norm_over_variation(solution, name))
        for name, each in estimates.items()
        if each is not None
    }
    if len(known) < len(estimates):
        message = "No error estimate applies to this problem. Compare runs with other seeds, or give a reference."
        return Outcome(solution, "unverified", (message,), estimates, method=network.method)
    verdict, messages = by_size(known, settings.accept)
    return Outcome(solution, verdict, tuple(messages), estimates, method=network.method)


def _norm_over_variation(solution: Solution, name: str) -> float:
    points = scatter(solution.problem.inside, 1024).coordinates
    unknown = next(each for each in solution.problem.unknowns if each.name == name)
    values = np.array([solution.evaluate(part.value, points) for part in unknown.parts])
    return float(np.sqrt(np.mean(values**2) / max(np.mean(values.var(axis=1)), 1e-300)))


def _combined(first: dict[str, Gap], second: dict[str, Gap]) -> dict[str, Gap]:
    return {name: Gap(*np.hypot(each, second[name])) for name, each in first.items()}


def _tables_overrun(solution: Solution) -> Iterator[tuple[Verdict, str]]:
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
                yield (
                    "inconsistent",
                    f"The table '{table.name}' is needed {needed}, but covers only {covered}. Extend it.",
                )
