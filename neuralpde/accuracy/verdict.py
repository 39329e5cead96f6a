"""The verdict: first from the estimate and the probe alone, then against the reference if there is one."""

from collections.abc import Iterator, Mapping

import numpy as np

from neuralpde.accuracy.norms import Gap
from neuralpde.accuracy.outcome import Outcome, Verdict
from neuralpde.accuracy.outputs import Output
from neuralpde.accuracy.scores import Score

# An estimate may be this many times too small, and a run near the limit must not pass on luck.
MARGIN = 2.0


def by_size(
    gaps: Mapping[str, Gap], accept: float, outputs: Mapping[str, Output] | None = None
) -> tuple[Verdict, list[str]]:
    """Judge the estimated errors of the unknowns and of the outputs against `accept`."""
    of_field = list(_field_too_rough(gaps, accept))
    outputs = outputs or {}
    of_outputs = [text for name, each in outputs.items() for text in _output_too_rough(name, each, accept)]
    unknown = [name for name, each in outputs.items() if each.error is None]
    if of_field or of_outputs:
        return "inaccurate", [*of_field, *of_outputs, *(_that_hold(outputs, accept) if of_field else ())]
    return ("unverified", [f"The error of {', '.join(unknown)} cannot be estimated."]) if unknown else ("solved", [])


def _that_hold(outputs: Mapping[str, Output], accept: float) -> Iterator[str]:
    held = [name for name, each in outputs.items() if MARGIN * each.relative_error(accept) <= accept]
    if len(held) == 1:
        yield f"The output {held[0]} holds: it is within accept, though the field as a whole is not."
    elif held:
        yield f"The outputs {', '.join(held)} hold: each is within accept, though the field as a whole is not."


def _field_too_rough(gaps: Mapping[str, Gap], accept: float) -> Iterator[str]:
    name = max(gaps, key=lambda each: np.nan_to_num(gaps[each].worst, nan=np.inf))
    found = gaps[name]
    if not MARGIN * found.worst <= accept:
        same = f"{found.worst:.1e}" == f"{found.relative:.1e}"
        measure = "" if same else f" of its variation about its mean ({found.relative:.1e} of its norm)"
        yield f"The estimated error of {name} is {found.worst:.1e}{measure}, {_against(found.worst, accept)}."


def _output_too_rough(name: str, output: Output, accept: float) -> Iterator[str]:
    error = output.relative_error(accept)
    if output.value is None or output.error is None or MARGIN * error <= accept:
        return
    if not np.isfinite(output.value):
        yield f"The output {name} is not a finite number."
        return
    measure = "the size of its expression" if output.is_near_zero(accept) else "its value"
    figure = f"{error:.1e} of {measure}, {_against(error, accept)}" if np.isfinite(error) else "unbounded"
    cause = ""
    if any(each.column is not None for each in output.searches) and MARGIN * output.quadrature > accept * output.size:
        cause = " Several points reach that value, as far as can be told. Narrow the place with 'where'."
    elif output.searches and not output.quadrature < output.error / 2:
        cause = " It seems to lie at a jump or a sharp corner. Keep its place away from there with 'where'."
    elif not output.quadrature < output.error / 2:
        cause = " Its integral does not converge well: it may be infinite, or its integrand too rough."
    elif output.noise > output.error / 2:
        cause = " Most of that is the noise in the data."
    yield f"The estimated error of the output {name} is {figure}.{cause}"


def _against(error: float, accept: float) -> str:
    return f"{'too close to' if error <= accept else 'above'} accept = {accept:g}"


def judge(outcome: Outcome, scores: Mapping[str, Score], accept: float) -> tuple[Verdict, tuple[str, ...]]:
    """Let the reference overrule `solved` and settle `unverified`. Return the verdict and all messages."""
    if not scores or outcome.verdict not in ("solved", "unverified"):
        return outcome.verdict, outcome.messages
    errors = {name: max(each.relative_l2, each.against_variation) for name, each in scores.items()}
    name = max(errors, key=errors.__getitem__)
    if errors[name] > accept:
        same = f"{errors[name]:.1e}" == f"{scores[name].relative_l2:.1e}"
        measure = "" if same else " of its variation about its mean"
        message = f"{name} differs from its reference by {errors[name]:.1e}{measure}, above accept = {accept:g}."
        if outcome.verdict == "solved":
            message += " The estimate is far smaller, so the reference may not solve this problem."
        return "inaccurate", (*outcome.messages, message)
    problem = outcome.solution.problem
    # A reference for the field says nothing of an output, which may lie where the norm does not look.
    complete = all(unknown.name in scores for unknown in problem.unknowns) and not problem.outputs
    return "solved" if complete else outcome.verdict, outcome.messages
