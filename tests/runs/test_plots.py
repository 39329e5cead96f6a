"""What the plots are drawn from, and the entries of `plots`."""

import io
from dataclasses import dataclass

import numpy as np
import pytest
from PIL import Image

import neuralpde
from neuralpde.errors import InputError
from neuralpde.forms.solution import Solution
from neuralpde.runs.plots import fields, lines
from neuralpde.runs.plots.charts import BLUE, Chart, Curve, draw_charts
from neuralpde.runs.plots.colours import span
from neuralpde.runs.plots.common import number_label
from neuralpde.runs.plots.layers import layer_charts
from neuralpde.runs.plots.solids import outside
from neuralpde.runs.plots.views import views
from neuralpde.runs.slices import curves_of, fields_of, parts_of
from tests.accuracy.test_extrema import DRUM, HOLE
from tests.cli.test_manual import blocks
from tests.problem.support import HEAT, ODE, PLANE, build
from tests.runs.support import write
from tests.solve.support import solved

NOTCH = {"shapes": {"notch": {"box": {"x": [0.31, 1], "y": [0.47, 1]}}}, "region": "domain - notch"}
FLOW = {"unknowns": ["u", "v"], "equations": ["u_x + v_y = 0", "u_y = v_x"], "conditions": ["u = v = 1 on boundary"]}


@dataclass
class Formula:
    """A field whose every jet is one function of the columns."""

    function: object = lambda *columns: columns[0]

    def jets(self, points, wanted, xp=np):
        return {jet: self.function(*points.T) for jet in wanted}


def drawn(base, *function, **changes):
    return Solution(build(base, **changes), Formula(*function), np.zeros(0))


@pytest.mark.parametrize(("shape", "area"), [(HOLE, 1 - 0.04 * np.pi), (NOTCH, 1 - 0.69 * 0.53)], ids=["hole", "notch"])
def test_a_map_covers_its_region_up_to_the_edges(shape, area):
    (view,) = views(drawn(PLANE, **shape))
    sides = np.diff(view.points[view.triangles], axis=1)
    assert np.abs(np.linalg.det(sides)).sum() / 2 == pytest.approx(area, abs=5e-5)


def test_a_surface_is_closed_and_faces_outwards():
    view = outside(drawn(PLANE, **DRUM), {})
    assert np.linalg.det(view.points[view.triangles]).sum() / 6 == pytest.approx(np.pi, rel=3e-3)


def test_a_shock_is_drawn_with_smaller_triangles():
    solution = drawn(HEAT, lambda t, x: 1.0 * (x > 0.2 + 0.37 * t))
    solution.field.norm, u = "L1", parts_of(solution.problem)[0].value
    (coarse,) = views(solution)

    def areas(view):
        every = np.abs(np.linalg.det(np.diff(view.points[view.triangles], axis=1))) / 2
        return every.sum(), every[np.ptp(view.values(solution, u)[view.triangles], axis=1) > 0].sum()

    (_, blurred), (whole, still_blurred) = areas(coarse), areas(coarse.sharpened(solution, [u]))
    assert whole == pytest.approx(1) and still_blurred < blurred / 3


def test_colours_leave_out_a_singular_corner_but_not_a_smooth_peak():
    (view,) = views(drawn(PLANE))
    radii = np.hypot(*view.points.T) + 1e-6
    assert span([view], [radii**-0.4], without_spikes=True) == pytest.approx((2**-0.2, 0.05**-0.4), rel=0.05)
    assert span([view], [np.exp(-10 * radii**2)], without_spikes=True)[1] == pytest.approx(1)


def test_an_unknown_of_one_variable_is_a_curve():
    unknowns = {"u": {}, "w": {"of": ["t"]}}
    problem = build(HEAT, unknowns=unknowns, equations=["u_t = u_xx + w", "w = t"])
    assert {part.label: column for part, column in curves_of(problem).items()} == {"w": 0}
    assert [part.label for part in fields_of(problem)] == ["u"]


def test_the_labels_of_a_scale_share_a_notation():
    assert [number_label(each, 1.2e-4) for each in (-6e-5, 1e-21, 1.2e-4)] == ["−6e−5", "0", "1.2e−4"]
    assert [number_label(each, 115.2) for each in (0.1 + 0.2, 100.0)] == ["0.3", "100"]


def test_a_thin_layer_is_drawn_at_its_own_scale():
    solution = solved(
        {"x": [0, 1]}, ["1e-5*u'' = u'"], ["u(0) = 0", "u(1) = 1"], settings={"stop": {"error": 1e-6}}
    ).solution
    (chart,) = layer_charts(solution, views(solution)[0], parts_of(solution.problem), [1.0])
    values = np.asarray(chart.curves[0].y)
    assert values[0] < 0.05 and values[-1] == pytest.approx(1, abs=1e-4) and np.mean(values > 0.1) > 0.1


@pytest.mark.parametrize("function", [np.sin, lambda t: np.sin(300 * t), lambda t: 1.0 * (t > 0.7)])
def test_an_oscillation_or_a_jump_is_no_layer(function):
    solution = drawn(ODE, function)
    assert not layer_charts(solution, views(solution)[0], parts_of(solution.problem), [1.0])


def test_a_profile_follows_its_line_through_time_and_leaves_holes_blank(monkeypatch):
    monkeypatch.setattr(lines, "draw_charts", lambda title, charts: charts)
    solution = drawn(HEAT, lambda t, x: t + x, plots={"a": {"show": "2*u", "line": [0.25, 0.75]}})
    (chart,) = fields.draw_plot("", solution, solution.problem.plots[0])
    assert [curve.label for curve in chart.curves] == ["t = 0", "t = 0.25", "t = 0.5", "t = 0.75", "t = 1"]
    assert chart.curves[-1].y == pytest.approx(2 + 2 * chart.curves[-1].x)
    solution = drawn(PLANE, plots=[{"line": [[0.1, 0], [0.9, 0.8]]}], **HOLE)
    (curve,) = fields.draw_plot("", solution, solution.problem.plots[0])[0].curves
    assert np.ptp(curve.x[np.isnan(curve.y)]) == pytest.approx(0.4, abs=3e-3)


def test_a_flow_and_a_solid_get_their_plots_unasked():
    found = [[each.name for each in fields.usual_plots(build(PLANE, **changes))] for changes in ({}, FLOW, DRUM)]
    assert found == [[], ["flow"], ["outside"]]
    for changes in (FLOW, DRUM):
        solution = drawn(PLANE, **changes)
        picture = fields.draw_plot("", solution, next(fields.usual_plots(solution.problem)))
        assert 0.1 < np.mean(np.ptp(np.asarray(Image.open(io.BytesIO(picture)).convert("RGB")), axis=2) > 30) < 0.7


@pytest.mark.parametrize(("scale", "gap"), [(1.0, np.nan), (1.0, np.inf), (1e-300, np.nan), (1e299, np.nan)])
def test_a_chart_draws_its_curve_where_the_values_are(scale, gap):
    x = np.linspace(0, 1, 200)
    picture = draw_charts("$a_<b>", [Chart("", "", [Curve(x, scale * np.where(abs(x - 0.5) < 0.1, gap, x))])])
    rows, columns = np.nonzero(
        (np.asarray(Image.open(io.BytesIO(picture))) == list(bytes.fromhex(BLUE[1:]))).all(axis=2)
    )
    across, up = (columns - columns.min()) / np.ptp(columns), (rows.max() - rows) / np.ptp(rows)
    assert np.abs(across - up).max() < 0.02 and np.abs(across - 0.5).min() > 0.09


def test_the_manual_draws_its_plots(tmp_path):
    (text,) = blocks("plots.md", "yaml")
    result = neuralpde.train(neuralpde.load(write(tmp_path, text)), tmp_path)
    names = {path.stem for path in (result.folder / "plots").iterdir()}
    assert result.verdict == "solved" and names >= {"plot-shear", "plot-section", "plot-shape", "plot-motion"}


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("u*k", "'k' is not defined"),
        ("dn(u)", "the normal has no value"),
        ({"arows": "grad(u)"}, "Did you mean 'arrows'"),
        ({"arrows": "u"}, "a real vector of 2"),
        ({"arrows": "grad(u)", "at": {"y": 0.5}}, "two or three space variables"),
        ({"arrows": "grad(u)", "deformed": "grad(u)"}, "cannot have both"),
        ({"scale": 2}, "'scale' magnifies"),
        ({"line": [0, 1]}, "[[x, y], [x, y]]"),
        ({"line": [[2, 2], [3, 3]]}, "misses the region"),
        ({"at": {"z": 0}}, "'z' is not a variable"),
        ({"at": {"x": 2}}, "outside the domain"),
        ({"at": {"x": 0, "y": 0}}, "use 'outputs'"),
    ],
)
def test_a_plot_that_cannot_be_drawn_is_refused_before_training(entry, words):
    with pytest.raises(InputError) as refusal:
        build(PLANE, plots={"a": entry})
    assert words in f"{refusal.value.cause} {refusal.value.fix}"
