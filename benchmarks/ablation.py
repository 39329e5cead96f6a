"""Switch off each rule of the adaptive solver in turn, and compare counted work and error with the defaults'."""

import argparse
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks.paths import RESULTS, config
from benchmarks.tables import publish
from neuralpde.elements.least_squares.controls import Controls
from neuralpde.elements.least_squares.solve import continuation_for, run
from neuralpde.elements.request import Request
from neuralpde.forms.progress import finish
from neuralpde.forms.scales import find_scales
from neuralpde.problem.load import config_from, load_config
from neuralpde.problem.model import Config
from neuralpde.timing import Stopwatch

# A rule matters on a problem if it changes the work by the first factor, or the error above rounding by the second.
_WORK, _ERROR, _ROUNDING = 1.1, 3.0, 1e-11
# A solve that takes this many times the defaults' work is given up.
_GIVE_UP = 3.0


def _ode(interval: list[float], equations: list[str], conditions: list[str], variable: str = "t", **more: Any) -> Any:
    return {"pde": {"domain": {variable: interval}, "equations": equations, "conditions": conditions, **more}}


# An example with the error that it is solved to, or a whole problem file.
PROBLEMS: dict[str, Any] = {
    "stiff_kinetics": 1e-12,
    "relaxation": 1e-8,
    "bagley_torvik": 1e-8,
    "cooling_slab": 1e-6,
    "cooling_slab in full": 1e-12,
    "steel_beam": 1e-3,
    "burgers": 1e-3,
    "reentrant_corner": 1e-4,
    "van_der_pol": _ode([0, 60], ["u'' = 50*(1 - u^2)*u' - u"], ["u(0) = 2", "u'(0) = 0"]),
    "growth": _ode([0, 40], ["u' = u"], ["u(0) = 1"]),
    "uptake": _ode([0, 2], ["u' = -u/(1e-3 + u)"], ["u(0) = 1"]),
    "switches": _ode([0, 9], ["u' = where(sin(3*t) > 0, 1, 0) - 30*u"], ["u(0) = 0"]),
    "pulses": _ode([0, 9], ["u' = where(t - floor(t) < 1e-6, 1e6, 0) - u"], ["u(0) = 0"]),
    "layer": _ode([0, 1], ["1e-4*u'' - u' = -1"], ["u = 0 on boundary"], "x"),
    "obstacle": _ode([0, 1], ["max(u'' - 2, -u) = 0"], ["u(0) = 0.16", "u(1) = 0"], "x"),
    "singular_end": _ode([0, 1], ["caputo(u, x, 1.5) = -2*u"], ["u(0) = 1", "u(1) = 0"], "x"),
    "friction": _ode([0, 9], ["u'' = -u - 0.3*max(min(50*u', 1), -1)"], ["u(0) = 2", "u'(0) = 0"]),
    "late_start": _ode([1e6, 1e6 + 3], ["caputo(u, t, 0.3) = -2*u"], ["u(1e6) = 1"]),
    "almost_a_wave": _ode([0, 3], ["caputo(u, t, 1.1) = -2*u"], ["u(0) = 1", "u'(0) = 0"]),
    "far_guess": _ode([0, 1], ["u'' = 9*atan(9*u)"], ["u' = 0 on boundary"], "x", unknowns={"u": {"guess": "3 + x"}}),
    "american_put": 1e-3,
    "channel": {
        "stop": {"error": 1e-4},
        "pde": {
            "domain": {"x": [0, 1], "y": [0, 1]},
            "equations": ["0.003*laplace(u) = u_x - 1"],
            "conditions": ["u(0, y) = u(1, y) = 0", "u_y(x, 0) = u_y(x, 1) = 0"],
        },
    },
    "column": _ode([0, 1], ["u'' + 50*sin(u) = 0"], ["u(0) = 0", "u'(1) = 0"], "x"),
    "blasius": _ode([0, 100], ["u''' + u*u''/2 = 0"], ["u(0) = 0", "u'(0) = 0", "u'(100) = 1"], "x"),
    "blasius_300": _ode([0, 300], ["u''' + u*u''/2 = 0"], ["u(0) = 0", "u'(0) = 0", "u'(300) = 1"], "x"),
    "heavy_column": _ode([0, 1], ["u'' + 1e5*sin(u) + cos(u) = 0"], ["u(0) = 0", "u'(1) = 0"], "x"),
    "enzyme": _ode([0, 1], ["u'' = 50*u/(1e-4 + u)"], ["u'(0) = 0", "u(1) = 1"], "x"),
}
_MARCHED = (
    *("stiff_kinetics", "relaxation", "bagley_torvik", "cooling_slab", "steel_beam", "burgers"),
    *("van_der_pol", "growth", "uptake", "switches"),
)
_FLOWS = "column", "blasius", "enzyme"
_STEADY = ("reentrant_corner", "layer", "obstacle", "singular_end", *_FLOWS)
_NONLINEAR = ("burgers", "van_der_pol", "uptake", "obstacle", "far_guess", *_FLOWS)

# Each rule, the value that switches it off, and the problems that it can act on. A name in capitals is a constant of
# that module under `least_squares`; any other is a field of `Controls`.
RULES: dict[str, tuple[Any, tuple[str, ...]]] = {
    "adaptivity.newton.contraction": (0.0, _NONLINEAR),
    "adaptivity.newton.most_trials": (1, _NONLINEAR),
    "adaptivity.newton.toward_pole": (np.inf, ("uptake", "enzyme")),
    "adaptivity.newton.negligible": ((0.0, 0.0), _NONLINEAR),
    "adaptivity.newton.close": ((0.0, 0.0), ("friction", "american_put", "obstacle")),
    "adaptivity.marker.roughness_weight": (1e30, ("cooling_slab", "burgers", *_STEADY)),
    "adaptivity.marker.share_of_worst": (0.0, _STEADY),
    "adaptivity.marker.anisotropy": (0.0, ("channel",)),
    "adaptivity.marker.corner_levels": (0, _STEADY),
    "adaptivity.marker.corner_share": (0.0, _STEADY),
    "adaptivity.marker.merge_below": (0.0, ("cooling_slab", "steel_beam", "burgers")),
    "adaptivity.step_size.aim": (1.0, _MARCHED),
    "adaptivity.step_size.leak": (0.0, ("cooling_slab in full",)),
    "adaptivity.marching_factors": (40, ("burgers", "van_der_pol", "uptake")),
    "adaptivity.slow_progress": (np.inf, (*_MARCHED, *_STEADY)),
    "adaptivity.inheritance": (0.0, _MARCHED),
    "adaptivity.most_change": (np.inf, ("growth", "van_der_pol", "stiff_kinetics")),
    "pseudo_time.most_steps": (0, _FLOWS),
    "pseudo_time.slow_down": (1.0, _FLOWS),
    "pseudo_time.nonlinearity": (np.inf, _FLOWS),
    "pseudo_time.resolution": ((np.inf, np.inf), ("blasius_300", "heavy_column")),
    "pseudo_time.nudge": (0.0, _FLOWS),
    "assembly.system._DISCOUNT": (0.0, ("reentrant_corner",)),
    "assembly.system._FIRM": (1.0, ("singular_end", "late_start", "almost_a_wave")),
    "adaptivity.importance._SLOPE_MEMORY": (0.0, ("bagley_torvik", "almost_a_wave")),
    "slabs._AFTER_A_BREAK": (0.0, ("switches", "bagley_torvik", "pulses")),
}


class Result(NamedTuple):
    """`error` is the estimate, and is infinite where the solve has a fault or was given up."""

    work: float
    error: float


def load(name: str) -> Config:
    given, example = PROBLEMS[name], name.split()[0]
    return config_from(given) if isinstance(given, dict) else load_config(config(example), [f"stop.error={given}"])


def solve(loaded: Config, controls: Controls, most_work: float = np.inf) -> Result:
    problem, settings = loaded.problem, loaded.settings
    request = Request(problem, find_scales(problem), settings.stop, settings.accept, Stopwatch())
    continuation = continuation_for(request, controls)

    def within_reason() -> Iterator[Any]:
        steps = run(continuation, controls, {})
        while continuation.pace.work < most_work:
            try:
                yield next(steps)
            except StopIteration as end:
                return end.value

    found = finish(within_reason())  # type: ignore[arg-type, var-annotated]
    error = np.inf if found is None or found.fault else max(each.worst for each in found.gaps.values())
    return Result(continuation.pace.work, error)


def with_value(parent: Any, path: str, value: Any) -> Any:
    name, _, rest = path.partition(".")
    return replace(parent, **{name: with_value(getattr(parent, name), rest, value) if rest else value})


def without(rule: str, loaded: Config, usual: Result) -> Result:
    value, is_constant = RULES[rule][0], rule.rpartition(".")[2].isupper()
    with patch(f"neuralpde.elements.least_squares.{rule}", value) if is_constant else nullcontext():
        return solve(loaded, Controls() if is_constant else with_value(Controls(), rule, value), _GIVE_UP * usual.work)


def changes(results: Mapping[str, Result], usual: Mapping[str, Result]) -> Iterator[str]:
    """Yield, for each problem on which a rule matters, what becomes of it without the rule."""
    for name, (work, error) in results.items():
        work_ratio, error_ratio = work / usual[name].work, max(error, _ROUNDING) / max(usual[name].error, _ROUNDING)
        if error == np.inf:
            yield f"{name} fails or takes {_GIVE_UP:g}× the work"
        elif max(work_ratio, 1 / work_ratio) > _WORK or max(error_ratio, 1 / error_ratio) > _ERROR:
            yield f"{name} {work_ratio:.2g}× work, {error_ratio:.2g}× error"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rules", nargs="+", choices=RULES, default=list(RULES), metavar="RULE")
    rules = parser.parse_args().rules
    configs = {name: load(name) for name in PROBLEMS if any(name in RULES[rule][1] for rule in rules)}
    usual = {name: solve(loaded, Controls()) for name, loaded in configs.items()}
    publish(
        RESULTS / "ablation_defaults", "Defaults", ["problem", "work", "error"], [(k, *v) for k, v in usual.items()]
    )
    rows = []
    for rule in rules:
        results = {name: without(rule, configs[name], usual[name]) for name in RULES[rule][1]}
        mean = float(np.exp(np.mean([np.log(each.work / usual[name].work) for name, each in results.items()])))
        rows.append((rule, mean, "; ".join(changes(results, usual)) or "nothing"))
        print(*rows[-1], flush=True)
    publish(RESULTS / "ablation", "Each rule off", ["rule", "mean work over the defaults'", "what changes"], rows)


if __name__ == "__main__":
    main()
