"""Small problems for the tests of the language and of the problem file."""

from functools import reduce

import numpy as np

from neuralpde.geometry.place import scatter
from neuralpde.language import calculus, nodes
from neuralpde.language.evaluate import at_points
from neuralpde.problem.load import config_from

HEAT = {
    "domain": {"t": [0, 1], "x": [0, 1]},
    "equations": ["u_t = u_xx"],
    "conditions": ["u(0, x) = sin(pi*x)", "u = 0 on boundary"],
}
ODE = {"domain": {"t": [0, 2]}, "unknowns": ["y"], "equations": ["y' = -y"], "conditions": ["y(0) = 1"]}
PLANE = {"domain": {"x": [0, 1], "y": [0, 1]}, "equations": ["laplace(u) = 0"], "conditions": ["u = x on boundary"]}


def build(base, **changes):
    return config_from({"pde": base | changes}).problem


def values_of(problem, text, points):
    """Return an expression that holds no unknown at some points, with a column for each of its parts."""
    points = np.atleast_2d(np.array(points, float))
    return np.stack([at_points(part, points) for part in problem.parse(text).values()], axis=1)


def residual_of(term, forms):
    """Return the largest residual of a local term, given a closed form for each component."""

    def closed(node):
        is_jet = isinstance(node, nodes.Jet)
        return reduce(calculus.total_derivative, node.along, forms[node.component]) if is_jet else None

    points, residual = scatter(term.place), calculus.replace_leaves(term.residual, closed)
    assert all(isinstance(node, (nodes.Coordinate, nodes.Normal)) for node in nodes.leaves(residual, object))
    return np.abs(at_points(residual, points.coordinates, points.normals)).max()
