"""A run's metrics in words."""

from collections.abc import Mapping
from typing import Any

from neuralpde.runs.tables import shown

MEANINGS = {
    "solved": "the error is within the accepted limit",
    "inaccurate": "the error is above the accepted limit",
    "undetermined": "the problem has many solutions, and this is only one of them",
    "inconsistent": "the problem has no solution",
    "diverged": "training broke down, and these are its last finite weights",
    "unverified": "there is no way to tell how large the error is",
}
ENGINES = {
    "network": "a network alone",
    "elements": "spectral elements",
    "network+elements": "a network, corrected by spectral elements",
}
_ERRORS = ("relative_l2", "estimated_relative_l2", "network_relative_l2", "estimated_network_relative_l2")
HEADLINE = ("verdict", "engine", *_ERRORS)


def headline(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """Return the figures by which runs are listed and compared."""
    figures = {**metrics, "engine": metrics["method"].get("engine")}
    return {key: figures.get(key) for key in HEADLINE}


def constants_and_outputs(metrics: Mapping[str, Any]) -> dict[str, str]:
    """Return each fitted constant, with its standard error if it has one, and each output."""
    errors = {name: f" ± {error:.2g}" for name, error in metrics["standard_errors"].items() if error is not None}
    fitted = {name: shown(value, 10) + errors.get(name, "") for name, value in metrics["fitted"].items()}
    return fitted | {name: shown(value, 10) for name, value in metrics["outputs"].items()}


def summary(metrics: Mapping[str, Any]) -> list[str]:
    """Return the lines that follow the verdict."""
    engine = metrics["method"].get("engine")
    figures = {"engine": ENGINES[engine]} if engine else {}
    figures["estimated error"] = _error(metrics, "estimated_relative_l2") or "none that can be trusted"
    if metrics["relative_l2"] is not None:
        figures["error"] = f"{_error(metrics, 'relative_l2')}; largest {shown(metrics['largest_error'])}, absolute"
    if engine == "network+elements":
        own = {"estimated error": "estimated_network_relative_l2", "error": "network_relative_l2"}
        known = [f"{label} {text}" for label, key in own.items() if (text := _error(metrics, key))]
        figures["network alone"] = "; ".join(known) or "no estimate that can be trusted"
    rows = [*figures.items(), *constants_and_outputs(metrics).items()]
    rows.append(("time", f"{metrics['seconds']:.1f} s, {metrics['steps']} step" + "s" * (metrics["steps"] != 1)))
    return [f"  {line}" for line in metrics["messages"]] + [f"  {label:<18} {value}" for label, value in rows]


def _error(metrics: Mapping[str, Any], key: str) -> str:
    known = {name: each[key] for name, each in metrics["unknowns"].items() if each[key] is not None}
    several = len(metrics["unknowns"]) > 1
    errors = ", ".join(f"{name} {error:.1e}" if several else f"{error:.1e}" for name, error in known.items())
    return errors and f"{errors} (relative L2)"
