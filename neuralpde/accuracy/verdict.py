"""The verdict: first from the estimate and the probe alone, then against the reference if there is one."""

from collections.abc import Mapping

from neuralpde.accuracy.norms import Gap
from neuralpde.accuracy.outcome import Outcome, Verdict
from neuralpde.accuracy.scores import Score

# An estimate may be this many times too small, and a run near the limit must not pass on luck.
MARGIN = 2.0


def by_size(gaps: Mapping[str, Gap], accept: float) -> tuple[Verdict, list[str]]:
    """Judge the estimated errors against `accept`."""
    name = max(gaps, key=lambda each: gaps[each].worst)
    if MARGIN * gaps[name].worst <= accept:
        return "solved", []
    measure = "" if gaps[name].worst < 2 * gaps[name].relative else " of its variation"
    side = "above" if gaps[name].worst > accept else "too close to"
    return "inaccurate", [
        f"The estimated error of {name} is {gaps[name].worst:.1e}{measure}, {side} accept = {accept:g}."
    ]


def judge(outcome: Outcome, scores: Mapping[str, Score], accept: float) -> tuple[Verdict, tuple[str, ...]]:
    """Let the reference overrule `solved` and settle `unverified`. Return the verdict and all messages."""
    if not scores or outcome.verdict not in ("solved", "unverified"):
        return outcome.verdict, outcome.messages
    errors = {name: max(each.relative_l2, each.against_variation) for name, each in scores.items()}
    name = max(errors, key=errors.__getitem__)
    if errors[name] > accept:
        message = f"{name} differs from its reference by {errors[name]:.1e}, above accept = {accept:g}."
        if outcome.verdict == "solved":
            message += " The estimate is far smaller, so the reference may not solve this problem."
        return "inaccurate", (*outcome.messages, message)
    complete = all(unknown.name in scores for unknown in outcome.solution.problem.unknowns)
    return "solved" if complete else outcome.verdict, outcome.messages
