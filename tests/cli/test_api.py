import subprocess
import sys

import jax
import numpy as np
import pytest

import neuralpde
from tests.runs.support import HEAT, write


def solved(**pde):
    return neuralpde.train(neuralpde.build({"pde": pde, "stop": {"error": 1e-9}}), results=None)


@pytest.fixture(scope="module")
def heat(tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    return neuralpde.train(neuralpde.load(write(folder, HEAT)), folder, options=neuralpde.Options(plots=False))


def test_functions_take_arrays_by_position_or_name(heat):
    t, x = np.linspace(0, 1, 4)[:, None], np.linspace(0, np.pi, 5)
    np.testing.assert_allclose(heat["u"](t, x), np.exp(-t) * np.sin(x), atol=1e-8)
    np.testing.assert_allclose(heat["u_x"](x=x, t=1), np.exp(-1) * np.cos(x), atol=1e-7)
    assert heat["integral(u(t, s), s, 0, pi)"](0, 0) == pytest.approx(2)
    assert heat["u"](0, []).shape == (0,)
    with pytest.raises(TypeError, match="t, x"):
        heat["u"](0.5, t=0.5)
    with pytest.raises(neuralpde.InputError, match=r"t = 1\.5 is outside"):
        heat["u"](1.5, 1)


def test_functions_work_under_jit_grad_and_vmap(heat):
    u, x = heat["u"], np.linspace(0, np.pi, 9)
    np.testing.assert_allclose(jax.jit(lambda at: u(0.5, at))(x), u(0.5, x), atol=1e-13)
    slopes = jax.jit(jax.vmap(jax.grad(u, argnums=1), (None, 0)))(0.5, x)
    np.testing.assert_allclose(slopes, np.exp(-0.5) * np.cos(x), atol=1e-7)
    assert jax.jit(jax.grad(jax.grad(lambda at: u(0.0, at))))(1.0) == pytest.approx(-np.sin(1), abs=1e-6)
    in_time = jax.jit(jax.value_and_grad(u))
    for t in (0.0, 1.0):
        np.testing.assert_allclose(in_time(t, 1.0), np.exp(-t) * np.sin(1) * np.array([1, -1]), atol=1e-7)
    assert np.isnan(in_time(2.0, 1.0)).all()


def test_single_precision_is_never_used_silently(heat):
    script = f"import neuralpde; u = neuralpde.open_run({str(heat.folder)!r})['u']; import jax; jax.jit(u)(0.1, 0.1)"
    assert "single precision" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr


def test_complex_and_vector_values_and_nothing_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    t = np.linspace(0, 1, 5)
    turning = solved(
        domain={"t": [0, 1]}, unknowns={"z": {"complex": True}}, equations=["z' = i*z"], conditions=["z(0) = 1"]
    )
    np.testing.assert_allclose(turning["z"](t), np.exp(1j * t), atol=1e-8)
    square = {"x": {"range": [0, 1], "dim": 2}}
    saddle = solved(domain=square, equations=["laplace(u) = 0"], conditions=["u = x[1]*x[2] on boundary"])
    np.testing.assert_allclose(saddle["grad(u)"]([[0.1, 0.7], [0.3, 0.2]]), [[0.7, 0.1], [0.2, 0.3]], atol=1e-7)
    assert saddle.verdict == "solved" and saddle.folder is None and not list(tmp_path.iterdir())


def test_options_that_are_used_again_carry_no_time_over(tmp_path):
    options = neuralpde.Options(plots=False)
    options.clock.started -= 1e6
    result = neuralpde.train(neuralpde.load(write(tmp_path, HEAT)), None, options=options)
    assert result.metrics["seconds"] < 1e6
    assert not options.clock.phases
