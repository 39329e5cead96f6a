"""Tables of two and three arguments."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.interpolate import CubicSpline, RegularGridInterpolator

from neuralpde.errors import InputError
from neuralpde.forms.progress import finish
from neuralpde.geometry.rules import lattice
from neuralpde.language.grid_table import InterpolateGrid
from neuralpde.problem.load import load_config
from neuralpde.solve.driver import solve
from tests.problem.support import PLANE, build, values_of
from tests.solve.support import XY, error, solved

CUBE = PLANE | {"domain": {"x": [0, 1], "y": [0, 1], "z": [0, 1]}}
WALLS = ["u = x on x = 0 or x = 1", "dn(u) = 0 on y = 0 or y = 1"]
KNOTS = [np.array([0, 0.1, 0.35, 0.5, 0.9, 1]), np.array([0, 0.3, 0.4, 0.8, 1]), np.array([0, 0.6, 0.7, 1])]


@pytest.fixture
def saved(tmp_path):
    def save(content, values=None):
        if values is not None:
            rows = [",".join(map(repr, row)) for row in np.column_stack([content, np.ravel(values)]).tolist()]
            content = "\n".join([",".join([*"xyz"[: content.shape[1]], "k"]), *rows])
        (tmp_path / "k.csv").write_text(content, encoding="utf-8")
        return str(tmp_path / "k.csv")

    return save


def tabulated(file, dimension=2, **options):
    return build(PLANE if dimension == 2 else CUBE, tables={"k": {"file": file, **options}})


def table_in(problem):
    (call,) = problem.parse("k(x, y, z)" if len(problem.domain.axes) == 3 else "k(x, y)").values()
    assert isinstance(call, InterpolateGrid)
    return call.table


@pytest.mark.parametrize("join", ["monotone", "linear", "spline"])
def test_multilinear_data_come_back_with_their_derivatives(saved, join):
    def exact(x, y, z):
        return 1 + x - 2 * y + 3 * x * y - 5 * x * y * z + y * z

    points, at = np.random.default_rng(0).permutation(lattice(KNOTS)), np.random.default_rng(1).random((50, 3))
    problem = tabulated(saved(points, exact(*points.T)), 3, join=join)
    assert values_of(problem, "k(x, y, z)", at)[:, 0] == pytest.approx(exact(*at.T), abs=1e-13)
    assert values_of(problem, "diff(diff(k(x, y, z), x), y)", at)[:, 0] == pytest.approx(3 - 5 * at[:, 2], abs=1e-11)


def test_linear_and_spline_agree_with_scipy(saved):
    values, at = np.random.default_rng(0).random((6, 5)), np.random.default_rng(1).random((20, 2))
    file = saved(lattice(KNOTS[:2]), values)
    expected = {
        "linear": RegularGridInterpolator(KNOTS[:2], values)(at),
        "spline": [float(CubicSpline(KNOTS[1], CubicSpline(KNOTS[0], values)(x))(y)) for x, y in at],
    }
    for join, right in expected.items():
        assert values_of(tabulated(file, join=join), "k(x, y)", at)[:, 0] == pytest.approx(right, abs=1e-12)


@pytest.mark.parametrize("dimension", [2, 3])
def test_the_default_stays_between_each_cells_corners_with_a_continuous_slope(saved, dimension):
    knots, random = KNOTS[:dimension], np.random.default_rng(0)
    values = random.random(list(map(len, knots))) ** 6
    table = table_in(tabulated(saved(lattice(knots), values), dimension))
    at, flat = random.random((dimension, 20_000)), (0,) * dimension
    cells = np.array([np.searchsorted(own, each) - 1 for own, each in zip(knots, at, strict=True)])
    corners = np.array([values[tuple(cells + np.array(step)[:, None])] for step in np.ndindex(*[2] * dimension)])
    found = table.at(list(at), flat)
    assert ((corners.min(axis=0) - 1e-12 <= found) & (found <= corners.max(axis=0) + 1e-12)).all()
    assert table.at(list(lattice(knots).T), flat) == pytest.approx(values.ravel(), abs=1e-14)
    before, after = (table.at([np.array(0.35 + step), *at[1:]], (1, *flat[1:])) for step in (-1e-10, 1e-10))
    assert before == pytest.approx(after, abs=1e-6)


@pytest.mark.parametrize("join", ["monotone", "linear", "step", "spline"])
def test_bounds_hold_over_boxes_and_close_in_on_a_point(saved, join):
    random, knots = np.random.default_rng(0), [np.linspace(0, 1, 38), np.linspace(0, 1, 17) ** 2]
    table = table_in(tabulated(saved(lattice(knots), random.random((38, 17)) ** 4), join=join))
    low = random.random((2, 300))
    high = low + (1 - low) * random.random((2, 300)) ** 5
    least, most = table.bounds(list(low), list(high))
    samples = table.at(list(low[:, None] + (high - low)[:, None] * random.random((2, 200, 1))), (0, 0))
    assert (least - 1e-12 <= samples.min(axis=0)).all()
    assert (samples.max(axis=0) <= most + 1e-12).all()
    assert np.ptp(table.bounds(list(low), list(low + 1e-10)), axis=0).max() < 1e-5


def test_jax_differentiates_a_table(saved):
    import jax

    from neuralpde.arrays import use_float64

    use_float64()
    table = table_in(tabulated(saved(lattice(KNOTS[:2]), np.random.default_rng(0).random(30))))
    slope = jax.jit(jax.grad(lambda y: table.at([0.2, y], (0, 0), jax.numpy)))(0.55)
    assert float(slope) == pytest.approx(table.at([0.2, 0.55], (0, 1)), rel=1e-12)


@pytest.mark.parametrize(("join", "within"), [("monotone", 2e-3), ("linear", 2e-2), ("spline", 1e-3)])
def test_scattered_points(saved, join, within):
    points, at = np.random.default_rng(0).random((300, 2)), lattice([np.linspace(0, 1, 21)] * 2)
    plane = tabulated(saved(points, 1 + points @ [1, -2]), join=join)
    assert values_of(plane, "k(x, y)", at)[:, 0] == pytest.approx(1 + at @ [1, -2], abs=1e-9)
    at = 0.1 + 0.8 * at
    hill = tabulated(saved(points, np.sin(3 * points).prod(axis=1)), join=join)
    misfit = values_of(hill, "k(x, y)", at)[:, 0] - np.sin(3 * at).prod(axis=1)
    assert np.sqrt(np.mean(misfit**2)) < within


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("k (W/m/K);Y [m];X [m]\n1,0;0;0\n2,0;0;1\n3,0;1;0\n4,0;1;1\n", {}),
        (",x,y,u\n0,0,0,1\n1,1,0,2\n2,0,1,3\n3,1,1,4\n", {}),
        ("east,north,value\n0,0,1\n1,0,2\n0,1,3\n1,1,4\n", {}),
        ("id,north,east,k\n7,0,0,1\n8,0,1,2\n9,1,0,3\n10,1,1,4\n", {"of": ["east", "north"]}),
        ("x,y,k\n0,0,1\n0.3,0,1.3\n1,0,2\n0,1,3\n0.30000000000000004,1,3.3\n1,1,4\n", {}),
        ("y\\x,0,0.5,1\n0,1,1.5,2\n1,3,3.5,4\n", {}),
        ("Map 3\n\nx (m) / y (m);1;0,5;0\n0;3;2;1\n1;4;3;2\n", {}),
        ("y,0.0,1.0\n0,1,2\n1,3,4\n", {}),
        ("# y\\x 0 1\n0 1 2\n1 3 4\n", {}),
        ("\t0\t0.5\t1\n0\t1\t1.5\t2\n0.5\t2\t\t3\n1\t3\t3.5\t4\n", {"rows": "y", "columns": "x"}),
        ("0,0,1\n0,1,3\n1,2,4\n", {"rows": "x", "columns": "y"}),
        ("3 3.5 4\n1 1.5 2\n", {"rows": {"y": [1, 0]}, "columns": {"x": [0, 1]}}),
    ],
)
def test_files_as_people_save_them(saved, text, options):
    found = values_of(tabulated(saved(text), **options), "k(x, y)", [[0.25, 0.5], [0.9, 0.1]])
    assert found[:, 0] == pytest.approx([2.25, 2.1])


@pytest.mark.parametrize(
    ("text", "call", "cause"),
    [
        (",0,1\n0,1,2\n1,3,4\n", "k(x, y)", "which way round"),
        ("1,2\n3,4\n", "k(x, y)", "rows: {y"),
        ("y\\x,0,1,0.5\n0,1,2,3\n1,3,4,5\n", "k(x, y)", "in order"),
        ("y\\x,0,1\n0,1,2\n1,3,4\n", "k(y, x)", "gives y where the table k takes x"),
        ("y\\x,0,1\n0,1,2\n1,3,4\n", "k(x)", "wrong number"),
        ("y\\x,0,1\n0,1,2\n0.9,3,4\n", "k(x, y)", "for y from 0 to 1, but its table runs from 0 to 0.9"),
        ("x,y,k\n0,0,1\n1,0,2\n0,1,3\n1,1,4\n1,0,5\n", "k(x, y)", "k.csv:6: the table has two values at x = 1, y = 0"),
        ("x,y,k\n0,0,1\n0.5,0.5,2\n1,1,3\n", "k(x, y)", "one line"),
        ("x,y,k\n0,0,1\n1,0,2\n", "k(x, y)", "two values of y"),
    ],
)
def test_a_map_is_never_guessed_at(saved, text, call, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        build(PLANE, tables={"k": saved(text)}, equations=[f"laplace(u) = {call}"])


NAMED, RANGES = {"rows": "y", "columns": "x"}, {"rows": {"y": [0, 1]}, "columns": {"x": [0, 1]}}


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (",0 m,1 m\n-1,0,2\n0,1,2\n1,3,4\n", NAMED, "k.csv:1: '0 m', under 'column 2', is not a number"),
        ("y,x=0,x=1\n-1,0,2\n0,1,2\n1,3,4\n", NAMED, "k.csv:1: 'x=0'"),
        (",0,1\n0,1,2\n1,3,4\n", RANGES, "only to number its columns"),
        ("0,1,2\n1.5,2,3\n3,4,5\n", RANGES, "only to number its columns"),
    ],
)
def test_the_headings_of_a_matrix_are_neither_skipped_nor_taken_for_values(saved, text, options, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        tabulated(saved(text), **options)


def test_a_blank_first_row_of_an_image_keeps_its_place(saved):
    rows = ["V1,V2,V3", "nan,nan,nan", *(f"{row},{row},{row}" for row in range(1, 5))]
    problem = tabulated(saved("\n".join(rows)), **RANGES)
    assert values_of(problem, "k(x, 0.5)", [[0.5, 0.5]]) == pytest.approx(2)


def test_what_a_map_does_not_say_is_refused(saved):
    points = np.random.default_rng(0).random((1200, 2))
    half = np.vstack([points[points.sum(axis=1) < 1], np.eye(2)])
    with pytest.raises(InputError, match="far outside the points"):
        build(PLANE, tables={"k": saved(half, half[:, 0])}, equations=["laplace(u) = k(x, y)"])
    rough = saved(lattice([np.linspace(0, 1, 8)] * 2), points[:64, 0])
    for join, equation in (("linear", "u = laplace(k(x, y))"), ("step", "div(k(x, y)*grad(u)) = 0")):
        with pytest.raises(InputError, match="no value between its cells"):
            build(PLANE, tables={"k": {"file": rough, "join": join}}, equations=[equation])


def test_the_manual(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "tables.md").read_text(encoding="utf-8")
    (problem,), files = (re.findall(rf"```{kind}\n(.*?)```", page, re.DOTALL) for kind in ("yaml", "csv"))
    (tmp_path / "map.yaml").write_text(problem)
    for text in files:
        (tmp_path / "k.csv").write_text(text)
        config = load_config(tmp_path / "map.yaml")
        assert values_of(config.problem, "k(x, y)", [0.2, 0.7]) == pytest.approx(1.2)
    solution = finish(solve(config)).solution
    (middle,) = config.problem.parse("T").values()
    assert solution.evaluate(middle, np.array([[0.5, 0.5]])) == pytest.approx(np.log2(1.5), abs=1e-8)
    assert f"{np.log2(1.5):.7f}" in page


def test_blocks_of_a_step_table_are_materials(saved):
    table = {"file": saved("y\\x,0,0.25,0.5,1\n0,1,1,3,3\n0.5,1,1,3,3\n1,1,1,3,3\n"), "join": "step"}
    exact = "where(x < 0.5, 1.5*x, 0.5 + 0.5*x)"
    assert error(solved(XY, ["div(k(x, y)*grad(u)) = 0"], WALLS, exact, tables={"k": table})) < 1e-9


def test_a_solution_that_leaves_its_table_is_not_solved(saved):
    table = saved("u\\x,0,1\n0,1,1\n0.5,1,1\n")
    outcome = solved({"x": [0, 1]}, ["u_x = k(x, u)"], ["u(0) = 0"], tables={"k": table})
    assert outcome.verdict == "inconsistent"
