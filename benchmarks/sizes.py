"""Each problem at its usual size and at ten times it, as `--set` values."""

from pathlib import Path

from benchmarks.references import reference_overrides
from neuralpde.elements.engine import suits_elements
from neuralpde.forms.structure import find_structure
from neuralpde.problem.load import load_config

SIZES = ("usual", "10x time", "network", "10x points")
_POINTS, _STEPS = 500, 5


def sizes(path: Path) -> dict[str, list[str]]:
    """Spectral elements choose their own points, so they get ten times the time span, where they march in time.

    A network is trained for a few steps, on some points and on ten times as many.
    """
    problem = load_config(path).problem
    structure = find_structure(problem)
    found = {
        "usual": reference_overrides(path.stem),
        "network": _network(_POINTS),
        "10x points": _network(10 * _POINTS),
    }
    if structure.march is not None and suits_elements(problem):
        axis = problem.domain.axes[structure.march]
        ends = [structure.origin + 10 * (end - structure.origin) for end in (axis.lower, axis.upper)]
        found["10x time"] = [f"pde.domain.{axis.name}=[{ends[0]}, {ends[1]}]", "pde.reference=null"]
    return found


def _network(points: int) -> list[str]:
    return [f"sampler={{interior: {points}, boundary: {points // 5}}}", f"optimizer.steps={_STEPS}"]
