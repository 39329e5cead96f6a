"""Frames of a solution in time, small enough to go inside the report, whose script plays them."""

import base64
from typing import Any

import numpy as np

from neuralpde.forms.solution import Solution
from neuralpde.runs.plots.common import finite_range
from neuralpde.runs.plots.views import true_aspect
from neuralpde.runs.slices import Slice, fields_of

_MOST_PARTS = 4
# By the variables of space: the frames, and the points of each. They keep a part under 100 kB.
_GRIDS = {1: (41, 201), 2: (17, 41, 41)}
_OUTSIDE = 65535


def animate(solution: Solution) -> dict[str, Any] | None:
    """Return the frames of a problem in time and space. Values are scaled to 16 bits, of which the last means none."""
    problem, domain = solution.problem, solution.problem.domain
    if domain.time is None or not domain.space:
        return None
    space = domain.space[:2]
    film = Slice(problem, (domain.time, *space), _GRIDS[len(space)], {})
    parts = []
    for part in fields_of(problem)[:_MOST_PARTS]:
        values = film.values(solution, part.value)
        lower, upper = finite_range(values)
        with np.errstate(all="ignore"):
            levels = (values - lower) / (upper - lower) * (_OUTSIDE - 1)
        packed = np.where(np.isfinite(levels), levels, _OUTSIDE).round().astype("<u2").tobytes()
        parts.append({"label": part.label, "range": (lower, upper), "levels": base64.b64encode(packed).decode()})
    return {
        "axes": [
            {"name": name, "range": (ticks[0], ticks[-1]), "count": len(ticks)}
            for name, ticks in zip(film.names, film.ticks, strict=True)
        ],
        "caption": film.caption,
        "aspect": true_aspect(domain, space) if len(space) == 2 else None,
        "palette": _palette() if len(space) == 2 else [],
        "parts": parts,
    }


def _palette() -> list[int]:
    from matplotlib import colormaps

    return colormaps["viridis"](np.linspace(0, 1, 256), bytes=True).ravel().tolist()
