"""Materials whose tests end on a wall, or on a periodic end."""

import numpy as np
import pytest

import neuralpde
from neuralpde.errors import InputError


def outputs(k, conditions, wanted, variables="x", **entries):
    pde = {
        "domain": {name: [0, 1] for name in variables},
        "define": {"k": k, "flux": "k*u_x"},
        "equations": ["div(k*grad(u)) = 0"],
        "conditions": conditions,
        "outputs": {f"a{index}": each for index, each in enumerate(wanted)},
    }
    result = neuralpde.train(neuralpde.build({"name": "walls", "pde": pde | entries}), results=None)
    assert result.verdict == "solved"
    return list(result.metrics["outputs"].values())


# Each is 10 on half of the range, and on the half beside x = 1.
HALVES = [
    "where(0.5 < x < 1, 10, 1)",
    "where(mod(x, 0.25) < 0.125, 1, 10)",
    "where(sin(10*pi*x) > 0, 1, 10)",
    "1 + 9*(heaviside(x - 0.5) - heaviside(x - 1))",
    "where(0 < x < 0.5, 1, where(x < 1, 10, 99))",
    "where(x < 1, 1 + 9*where(0 < x < 0.5, 0, 1), 99)",
]


@pytest.mark.parametrize("k", HALVES)
@pytest.mark.parametrize("condition", ["u(1) = 0.55", "u_x(1) = 0.1", "flux(1) = 1", "k*dn(u) = 1 on x = 1"])
def test_a_wall_has_the_slope_and_the_flux_of_the_material_beside_it(k, condition):
    found = outputs(k, ["u(0) = 0", condition], ["u(1)", "u_x(1)", "flux(1)", "u_x(0)", "integral(flux on x = 0)"])
    assert found == pytest.approx([0.55, 0.1, 1, 1, 1], rel=1e-8)


def test_a_condition_can_still_single_out_the_wall():
    conditions = ["u = where(x < 1, 0, 0.55) on x = 0 or x = 1", "dn(u) = 0 on y = 0 or y = 1 or z = 0 or z = 1"]
    found = outputs("where(0.5 < x < 1 and 0 < y < 1 and 0 < z < 1, 10, 1)", conditions, ["flux(1, 1, 0)"], "xyz")
    assert found == pytest.approx([1], rel=1e-6)


def test_a_matrix_reaches_the_wall():
    conditions = ["u = 0.55*x on x = 0 or x = 1", "dn(u) = 0 on y = 0 or y = 1"]
    k, equations = "where(0.5 < x < 1, [[10, 0], [0, 2]], eye(2))", ["div(k @ grad(u)) = 0"]
    assert outputs(k, conditions, ["u_x(1, 0.5)"], "xy", equations=equations) == pytest.approx([0.1], rel=1e-8)


def test_a_coating_reaches_the_wall_of_a_half_line():
    entries = {"domain": {"x": [0, "inf"]}, "equations": ["diff(flux, x) = u"]}
    found = outputs("where(0 < x < 1, 4, 1)", ["u_x(0) = 1", "u(inf) = 0"], ["u(0)"], **entries)
    assert found == pytest.approx([-2 * (2 + np.tanh(0.5)) / (1 + 2 * np.tanh(0.5))], rel=1e-7)


@pytest.mark.parametrize("start", [0, 0.25])
def test_a_periodic_cell_may_hold_a_layer(start):
    entries = {"periodic": ["x"], "equations": [f"diff(flux, x) = u - sin(2*pi*(x - {start}))"]}
    found = outputs(f"where({start} < x < {start + 0.5}, 4, 1)", [], [f"u({start + 0.25})"], **entries)
    # In each material, a multiple of the sine plus a cosh about its middle.
    inner, outer = 1 / (1 + 16 * np.pi**2), 1 / (1 + 4 * np.pi**2)
    cosh = 2 * np.pi * (4 * inner - outer) / (2 * np.sinh(0.125) + np.cosh(0.125) * np.tanh(0.25))
    assert found == pytest.approx([inner + cosh], rel=1e-7)


def test_a_ring_reaches_the_rim_of_a_disc():
    disc = {"shapes": {"disc": {"ball": {"center": [0, 0], "radius": 1}}}, "region": "disc"}
    entries = {"domain": {"x": [-1, 1], "y": [-1, 1]}, "equations": ["div(k*grad(u)) = -1"], **disc}
    found = outputs("where(0.25 < x^2 + y^2 < 1, 10, 1)", ["dn(u) = -u on disc"], ["u(0, 0)", "u_x(1, 0)"], **entries)
    assert found == pytest.approx([0.05 + 0.75 / 40 + 0.25 / 4, -0.05], rel=1e-7)


@pytest.mark.parametrize("test", ["x > 1 - 1e-6", "x < 1e-6", "abs(x - 0.5) > 0.5 - 5e-7", "0 < x < 1e-6"])
def test_a_thin_coating_counts(test):
    found = outputs(f"where({test}, 1e-6, 1)", ["u(0) = 0", "u(1) = 1"], ["flux(0.5)"])
    assert found == pytest.approx([1 / (2 - 1e-6)], rel=1e-7)


def notched(condition):
    """An L whose inner wall x = 0.5 goes on as the interface. The solution has the flux 1 along x."""
    entries = {"shapes": {"notch": {"box": {"x": [0.5, 1], "y": [0.5, 1]}}}, "region": "domain - notch"}
    conditions = ["u = 0 on x = 0", "u = 0.55 on x = 1", "dn(u) = 0 on y = 0 or y = 1", condition]
    return outputs("where(x < 0.5, 1, 10)", conditions, ["u(0.5, 0.75)"], "xy", **entries)


def test_a_flux_holds_on_a_wall_that_goes_on_as_an_interface():
    assert notched("k*dn(u) = normal[1] on notch") == pytest.approx([0.5], rel=1e-7)


def test_a_slope_on_such_a_wall_is_refused():
    with pytest.raises(InputError, match="also the edge of a material"):
        notched("dn(u) = normal[1] on notch")
