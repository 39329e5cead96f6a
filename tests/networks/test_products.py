"""Sparse polynomials and separable networks."""

from itertools import islice

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from neuralpde.accuracy.scores import score
from neuralpde.errors import InputError
from neuralpde.forms.field import load_field
from neuralpde.forms.progress import finish
from neuralpde.forms.scales import find_scales
from neuralpde.geometry.place import scatter
from neuralpde.language.nodes import Jet, leaves
from neuralpde.networks.dimensions import candidates as search_candidates
from neuralpde.networks.dimensions import search
from neuralpde.networks.dimensions.candidates import candidates
from neuralpde.networks.dimensions.formulas import likeliest_terms
from neuralpde.networks.dimensions.product_start import product_field
from neuralpde.problem.load import config_from
from neuralpde.problem.settings import Optimizer, Sampler
from neuralpde.runs.records import load_record, save_record
from tests.networks.test_high_dimension import steps_of

RING = {
    "domain": {"x": {"range": [0, 1], "dim": 5}},
    "equations": ["laplace(u) - u = exact(laplace(u) - u)"],
    "conditions": ["u = exact(u) on boundary"],
    "exact": {"u": "sum(exp(x[1:4]*x[2:5]/2)) + x[5]*x[1]^2"},
}
PRODUCT = RING | {"exact": {"u": "prod(cos(3*x))"}}
OPEN = {
    "domain": {"t": [0, 1], "x": {"normal": {"mean": 0.5}, "dim": 5}},
    "define": {"C": np.random.default_rng(0).normal(size=(5, 5)).tolist()},
    "equations": ["u_t = laplace(u)"],
    "conditions": ["u(0, x) = exp(-sum(x^2))"],
}


@pytest.mark.parametrize(
    "network", [{"kind": "polynomial", "width": 60}, {"kind": "separable", "width": 2, "degree": 3}]
)
def test_jets_agree_with_autodiff(network):
    config = config_from({"pde": OPEN, "network": network})
    problem, (candidate,) = config.problem, candidates(config.problem, config.settings)
    field = product_field(problem, candidate.settings, find_scales(problem))
    field = field.with_weights(field.weights + 0.3 * np.random.default_rng(1).normal(size=field.weights.size))
    points, matrix = scatter(problem.inside, 3).coordinates, np.array(OPEN["define"]["C"])

    def value(point):
        return field.jets(point[None], [Jet(0)], jnp)[Jet(0)][0]

    slope, bend = jax.device_get(
        jax.jit(lambda at: (jax.jacfwd(value)(at), jax.jacfwd(jax.jacfwd(value))(at)))(points[1])
    )
    x, loaded = points[1, 1:], load_field(field.save())
    for text, expected in {
        "sum(grad(u))": slope[1:],
        "sum(grad(u_t))": bend[0, 1:],
        "diff(u, x[1], x[3])": bend[1, 3],
        "u_tt": bend[0, 0],
        "trace(diag(x) @ hessian(u))": x @ bend.diagonal()[1:],
        "trace(C*outer(x, x) @ hessian(u))": x @ (matrix * bend[1:, 1:]) @ x,
    }.items():
        (jet,) = leaves(*problem.parse(text).values(), Jet)
        np.testing.assert_allclose(
            loaded.jets(points, [jet])[jet][..., 1], expected, rtol=1e-9, atol=1e-14, err_msg=text
        )


def test_a_polynomial_couples_only_what_the_formulas_couple():
    degrees = likeliest_terms(config_from({"pde": RING}).problem, 3000).degrees
    pairs = {tuple(np.flatnonzero(each)) for each in degrees if np.count_nonzero(each) > 1}
    assert pairs == {(0, 1), (1, 2), (2, 3), (3, 4), (0, 4)}


def test_a_family_that_is_linear_in_a_vector_of_parameters_gets_no_higher_terms_in_it():
    pde = {
        "domain": {"t": [0, 1]},
        "parameters": {"c": {"range": [-1, 1], "dim": 6}},
        "equations": ["u' = -u"],
        "conditions": ["u(0) = sum(c)"],
    }
    assert likeliest_terms(config_from({"pde": pde}).problem, 3000).degrees[:, 1:].sum(axis=1).max() == 1


@pytest.mark.parametrize(
    ("pde", "network"),
    [(RING, {"kind": "polynomial", "width": 200}), (PRODUCT, {"kind": "separable", "width": 1, "degree": 9})],
    ids=["polynomial", "separable"],
)
def test_its_kind_of_solution_is_found_and_resuming_gives_the_same_bits(pde, network, tmp_path):
    blocks = {"network": network, "optimizer": {"steps": 12}, "sampler": {"interior": 400, "boundary": 400}}
    steps = steps_of(pde, **blocks)
    (progress,) = islice(steps, 1)
    save_record(tmp_path / "state", progress.state())
    whole = finish(steps).solution
    assert score(whole)["u"].relative_l2 < 1e-5
    resumed = finish(steps_of(pde, load_record(tmp_path / "state"), **blocks)).solution
    np.testing.assert_array_equal(resumed.field.weights, whole.field.weights)


def test_the_default_tries_every_structure_and_a_periodic_problem_only_those_that_suit():
    def kinds(pde, **blocks):
        config = config_from({"pde": pde} | blocks)
        return {each.settings.network.kind for each in candidates(config.problem, config.settings)}

    periodic = RING | {"periodic": ["x"], "conditions": []}
    assert kinds(RING) == {"pooled", "polynomial", "separable", "dgm"}
    assert kinds(OPEN | {"conditions": ["u(0, x) = min(x)"]}) == {"pooled", "dgm"}
    assert kinds(periodic) == {"pooled", "dgm"}
    with pytest.raises(InputError, match="no periodic variable"):
        kinds(periodic, network={"kind": "separable"})


def test_a_polynomial_finds_the_pairs_that_a_dense_source_hides(monkeypatch):
    for name, value in {"_MOST_TERMS": 260, "_EXPLORING_TERMS": 130, "_REFINEMENTS": 2, "_LEAST_REACH": 99}.items():
        monkeypatch.setattr(search_candidates, name, value)
    hidden = RING | {"equations": ["laplace(u) - sin(u) = exact(laplace(u) - sin(u))"]}
    hidden |= {"exact": {"u": "sin(2*x[1]*x[4]) + exp(x[2]*x[5])"}}
    trained = finish(steps_of(hidden, network={"kind": "polynomial"}, sampler={"interior": 300, "boundary": 600}))
    losses = [each["held_out_loss"] for each in trained.method["tried"]]
    assert losses[-1] < losses[0] / 5
    assert score(trained.solution)["u"].relative_l2 < 1e-4


def test_the_general_network_is_kept_where_no_structure_fits(monkeypatch):
    def poor_then_general(problem, settings):
        first, *_, general = candidates(problem, settings)
        linear = first.settings.network.model_copy(update={"degree": 1, "separate": 1, "pairs": False})
        small = {"sampler": Sampler(kind="uniform", interior=300, boundary=300), "optimizer": (Optimizer(steps=10),)}
        return [
            first._replace(settings=first.settings.model_copy(update=small | {"network": linear})),
            general._replace(settings=general.settings.model_copy(update=small)),
        ]

    monkeypatch.setattr(search, "candidates", poor_then_general)
    trained = finish(steps_of(RING))
    assert trained.method["network"]["kind"] == "dgm"
    assert score(trained.solution)["u"].relative_l2 < 1e-2
