import numpy as np

from neuralpde.geometry.segments import crossings


def loop(vertices):
    return np.stack([vertices, np.roll(vertices, -1, axis=0)], axis=1)


def test_a_line_lists_only_the_sides_that_it_crosses():
    angles = np.linspace(0, 2 * np.pi, 1000, endpoint=False)
    levels = np.array([0.6, -2, -0.8, np.nan, 0.6, 0])
    found = crossings(loop(np.column_stack([np.cos(angles), np.sin(angles)])), 0, levels)
    np.testing.assert_allclose(np.sort(found), np.outer([0.8, np.nan, 0.6, np.nan, 0.8, 1], [-1, 1]), atol=1e-5)


def test_a_line_along_a_side_lies_just_above_or_below_it():
    steps = loop(np.array([[0.0, 0], [3, 0], [3, 1], [1, 1], [1, 2], [0, 2]]))
    above, below = (np.sort(crossings(steps, 0, np.array([0.0, 1, 2]), side)) for side in (1, -1))
    np.testing.assert_array_equal(above, [[0, 3], [0, 1], [np.nan, np.nan]])
    np.testing.assert_array_equal(below, [[np.nan, np.nan], [0, 3], [0, 1]])
