"""From what the stages found to an outcome with its verdict."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from neuralpde.accuracy.assessment import Assessment, Fault
from neuralpde.accuracy.doubts import doubts
from neuralpde.accuracy.norms import Gap, gaps, graded_grid, worst_of
from neuralpde.accuracy.outcome import Outcome, Verdict
from neuralpde.accuracy.outputs import outputs_of, plain_outputs
from neuralpde.accuracy.verdict import by_size
from neuralpde.forms.field import Summed
from neuralpde.forms.scales import Scales
from neuralpde.forms.solution import Solution
from neuralpde.geometry.place import scatter
from neuralpde.problem.settings import Settings
from neuralpde.solve.network_stage import Network

# Enough for the first digit of a solution's variation about its mean.
_VARIATION_POINTS = 1024


def with_elements(network: Network | None, found: Assessment, settings: Settings, scales: Scales) -> Outcome:
    """Judge the elements' solution, or the network that they corrected or measured."""
    solution, errors, notes, engine = found.solution, dict(found.gaps), found.notes, "elements"
    own: dict[str, Gap] = {}
    if network:
        apart = gaps(network.solution, found.best, graded_grid(solution.problem, 0), scales)
        own = _combined(apart, found.gaps_of_best)
        helps = not found.fault and worst_of(errors) < worst_of(apart)
        # Galerkin's method solves for the whole solution, which then takes the network's place.
        corrected = "network+elements" if isinstance(solution.field, Summed) else "elements"
        engine = corrected if settings.correction and helps else "network"
        if engine == "network":
            solution, errors = network.solution, own
        if settings.correction and not helps:
            notes = (*notes, "The correction was dropped, as it could not be shown to improve on the network.")
    if found.noise:
        errors, own = _combined(errors, found.noise), _combined(own, found.noise)
    fault = found.fault or next(doubts(solution, settings.accept), None)
    outputs = outputs_of(replace(found, fault=fault), solution if engine == "network" else None, settings.stop.seconds)
    verdict, messages = (fault.verdict, [fault.message]) if fault else by_size(errors, settings.accept, outputs)

    def trusted(errors: Mapping[str, Gap], measure: str = "relative") -> dict[str, float | None]:
        return {name: None if fault else float(getattr(each, measure)) for name, each in errors.items()}

    return Outcome(
        solution,
        verdict,
        (*messages, *notes),
        estimates=trusted(errors),
        network_estimates=trusted(own),
        improved=None if fault else found.improved,
        network=network.solution if network and engine != "network" else None,
        standard_errors=found.standard_errors,
        outputs={name: each.value for name, each in outputs.items()},
        output_errors={name: each.error for name, each in outputs.items()},
        variation_estimates=trusted(errors, "against_variation"),
        method={"engine": engine, "device": "cpu", **(network.method if network else {}), **found.method},
    )


def without_elements(network: Network, settings: Settings) -> Outcome:
    """Judge a network that no elements can measure, by what random paths found."""
    solution, found = network.solution, network.estimate
    fault = next(_network_faults(network, settings.accept), None)
    unmeasured = dict.fromkeys(unknown.name for unknown in solution.problem.unknowns)
    estimates: Mapping[str, float | None] = unmeasured if fault or found is None else found.unknowns
    outputs = plain_outputs(solution) if fault or found is None else found.outputs
    corrections = {} if fault or found is None else found.corrections
    errors = {
        name: Gap(each, each * _norm_over_variation(solution, name))
        for name, each in estimates.items()
        if each is not None
    }
    verdict: Verdict = "unverified"
    if fault:
        verdict, messages = fault.verdict, [fault.message]
    elif len(errors) == len(estimates):
        verdict, messages = by_size(errors, settings.accept, outputs)
    if not fault and verdict == "unverified":
        messages = [(found and found.reason) or "No error estimate applies to this problem."]
    if large := [name for name, change in corrections.items() if abs(change) > (outputs[name].error or 0.0)]:
        changes = ", ".join(f"{name} by {corrections[name]:+.2g}" for name in large)
        messages.append(f"Random paths corrected {changes}. The saved network does not hold that correction.")
    return Outcome(
        solution,
        verdict,
        tuple(messages),
        estimates=estimates,
        network_estimates=estimates,
        outputs={name: each.value for name, each in outputs.items()},
        output_errors={name: each.error for name, each in outputs.items()},
        variation_estimates=unmeasured | {name: float(each.against_variation) for name, each in errors.items()},
        method={"engine": "network", **network.method, **({"output_corrections": corrections} if corrections else {})},
    )


def _network_faults(network: Network, accept: float) -> Iterator[Fault]:
    problem = network.solution.problem
    if network.diverged:
        yield Fault(
            "diverged", "Training diverged, and the last finite weights were kept. Try a smaller learning rate."
        )
    # There is no probe here, but in time the count is enough, and at an edge the paths confirm it.
    escapes = network.estimate is not None and network.estimate.escapes
    for shortage in problem.shortages:
        if shortage.column is not None and (shortage.column == problem.domain.time or escapes):
            yield Fault("undetermined", f"The problem has many solutions. {shortage.text}")
    yield from doubts(network.solution, accept)


def _norm_over_variation(solution: Solution, name: str) -> float:
    points = scatter(solution.problem.inside, _VARIATION_POINTS).coordinates
    unknown = next(each for each in solution.problem.unknowns if each.name == name)
    values = np.array([solution.evaluate(part.value, points) for part in unknown.parts])
    return float(np.sqrt(np.mean(values**2) / max(np.mean(values.var(axis=1)), np.finfo(float).tiny)))


def _combined(first: Mapping[str, Gap], second: Mapping[str, Gap]) -> dict[str, Gap]:
    return {name: Gap(*np.hypot(each, second[name])) for name, each in first.items()}
