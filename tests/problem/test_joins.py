"""How the rows of a table are joined, and problems that use each way."""

import numpy as np
import pytest

import neuralpde
from neuralpde.errors import InputError
from tests.problem.support import ODE, build, values_of

SCHEDULE = {0: 0, 600: 0, 601: 100, 1200: 100, 1201: 0, 3600: 0}
LAYERS = {0: 1, 0.3: 10, 0.5: 10, 0.75: 2, 1: 2}


@pytest.fixture
def table(tmp_path):
    def table(rows, join=None):
        path = tmp_path / "rows.csv"
        path.write_text("s,k\n" + "".join(f"{float(s)!r},{float(k)!r}\n" for s, k in rows.items()))
        return {"k": {"file": str(path), "join": join} if join else str(path)}

    return table


def outputs_of(**pde):
    result = neuralpde.train(neuralpde.build({"pde": pde}), None)
    assert result.verdict == "solved"
    return result.outputs


@pytest.mark.parametrize(
    ("join", "expected"), [(None, [1, 2, 3, 3, 0]), ("linear", [1, 2, 3, 3, 0]), ("step", [1, 1, 3, 3, 0])]
)
def test_each_join_meets_the_rows(table, join, expected):
    problem = build(ODE, tables=table({-1: 1, 0: 1, 1: 3, 1.5: 3, 2: 0}, join))
    found = values_of(problem, "k(t)", [[0], [0.5], [1], [1.25], [2]])[:, 0]
    assert found.tolist() == pytest.approx(expected, abs=1e-14) and found[-1] == 0


def test_the_default_stays_between_neighbouring_rows(table):
    random = np.random.default_rng(0)
    knots = np.cumsum([0, *10 ** random.uniform(-6, 0, 59)])
    values = random.normal(size=60) * 10 ** random.uniform(-3, 3, 60)
    problem = build(ODE, tables=table(dict(zip(knots, values, strict=True))))
    between = np.linspace(knots[:-1], knots[1:], 40)[1:-1]
    found = values_of(problem, "k(t)", between.reshape(-1, 1)).reshape(between.shape)
    middles, halves = (values[1:] + values[:-1]) / 2, np.abs(np.diff(values)) / 2
    assert (np.abs(found - middles) <= halves * (1 + 1e-12)).all()


@pytest.mark.parametrize("join", [None, "linear", "step"])
def test_a_heater_schedule_warms_by_its_energy(table, join):
    found = outputs_of(
        domain={"t": [0, 3600]},
        tables=table(SCHEDULE, join),
        equations=["1000*u' = k(t)"],
        conditions=["u(0) = 20"],
        outputs={"end": "u(3600)", "power": "k(900)"},
    )
    assert found == pytest.approx({"end": 80, "power": 100}, rel=1e-6)


def test_the_flux_is_continuous_through_layers_given_in_steps(table):
    found = outputs_of(
        domain={"x": [0, 1]},
        tables=table(LAYERS, "step"),
        equations=["diff(k(x)*u_x, x) = 0"],
        conditions=["u(0) = 0", "u(1) = 1"],
        outputs={"inner": "u(0.3)"},
    )
    assert found["inner"] == pytest.approx(0.3 / (0.3 + 0.45 / 10 + 0.25 / 2), rel=1e-7)


def test_a_beam_whose_stiffness_has_a_kink_is_in_balance(table):
    # A cantilever with a unit moment at its tip: u'' = 1/k.
    found = outputs_of(
        domain={"x": [0, 2]},
        tables=table({0: 2, 1: 1, 2: 1}, "linear"),
        equations=["diff(k(x)*u_xx, x, 2) = 0"],
        conditions=["u(0) = 0", "u_x(0) = 0", "u_xx(2) = 1", "u_xxx(2) = 0"],
        outputs={"slope": "u_x(2)"},
    )
    assert found["slope"] == pytest.approx(np.log(2) + 1, rel=1e-6)


@pytest.mark.parametrize(
    ("rows", "join", "equation", "cause"),
    [
        ({0: 0, 1: 1, 2: 1}, "step", "y' = diff(k(t), t)", "derivative of a jump"),
        ({n / 50: n for n in range(101)}, "step", "y' = diff(k(t), t)", "no value at 99 of its rows"),
        (LAYERS, "step", "y' = k(t)", "never extrapolated"),
        (SCHEDULE, "cubic", "y' = k(t)", "'monotone', 'linear', 'step' or 'spline'"),
    ],
)
def test_what_a_table_cannot_give_is_refused(table, rows, join, equation, cause):
    with pytest.raises(InputError, match=cause):
        build(ODE, tables=table(rows, join), equations=[equation])
