from dataclasses import replace
from itertools import combinations

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neuralpde.arrays import use_float64
from neuralpde.fields.basis import Basis
from neuralpde.language.nodes import Jet
from neuralpde.terms.scales import find_scales
from neuralpde.terms.structure import find_structure
from neuralpde.training.boxes import mesh
from neuralpde.training.boxes.blocks import Block, BlockMatrix
from neuralpde.training.boxes.factor import Factor
from neuralpde.training.boxes.gram import Gram
from neuralpde.training.boxes.sweep import first_boxes
from neuralpde.training.boxes.system import System, Task
from tests.solve.support import example


def random_boxes(name):
    problem = example(name).problem
    task, scales = Task(problem, find_structure(problem)), find_scales(problem)
    boxes = first_boxes(task, scales, None)
    boxes = mesh.split(boxes, np.ones(boxes.lower.shape, bool))
    decay = 0.4 ** boxes.basis.multiples.sum(axis=1)
    return task, scales, replace(boxes, weights=np.random.default_rng(0).normal(size=boxes.weights.shape) * decay)


def test_the_features_are_sines_of_whole_multiples_of_one_frequency():
    x, ones, k = np.linspace(-1, 1, 50)[:, None], np.ones((50, 1)), np.arange(6)
    basis = Basis(1, 5)
    features = basis.features(basis.tables(x, ones, np.array([0.9]), [0]), ())
    sines = np.where(k % 2, np.sin(0.9 * k * x), np.cos(0.9 * k * x))
    np.testing.assert_allclose(sines @ np.linalg.lstsq(sines, features.T)[0], features.T, atol=1e-11)


def test_jets_agree_with_autodiff():
    use_float64()
    boxes, point, jet = random_boxes("burgers")[2], np.array([0.3, 0.6]), Jet(0, (0, 1, 1, 1))

    def value(t, x):
        return boxes.jets(jnp.array([[t, x]]), [Jet(0)], jnp)[Jet(0)][0]

    expected = jax.jit(jax.jacfwd(jax.jacfwd(jax.jacfwd(jax.jacfwd(value, 1), 1), 1), 0))(*point)
    assert boxes.jets(point[None], [jet])[jet][0] == pytest.approx(float(expected), rel=1e-10)


@pytest.mark.parametrize(
    "name", ["kovasznay", "space_time_fractional", "fractional_order", "particle_in_a_box", "american_put"]
)
def test_the_jacobian_agrees_with_differences_of_the_residual(name):
    task, scales, boxes = random_boxes(name)
    system = System(task, boxes, None, scales.sizes)
    vector = system.pack(scales.constants)
    matrix = system.jacobian(vector)
    scaled = np.random.default_rng(1).normal(size=len(vector))
    step = matrix.unscale(scaled)
    size = 1e-6 / np.abs(step).max()
    difference = (system.residual(vector + size * step) - system.residual(vector - size * step)) / (2 * size)
    assert np.linalg.norm(difference - matrix.apply(scaled)) < 1e-4 * np.linalg.norm(difference)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 1000), st.integers(1, 8))
def test_the_block_solve_agrees_with_dense_least_squares(seed, count):
    generator = np.random.default_rng(seed)
    rows = [np.sort(generator.choice(90, 14, replace=False)) for _ in range(count)]
    blocks = [Block(each, generator.normal(size=(14, generator.integers(1, 5)))) for each in rows]
    dense = np.hstack([np.eye(90)[:, each] @ values for each, values in blocks])
    residual, matrix = generator.normal(size=90), BlockMatrix(blocks, 90)
    step = matrix.unscale(Factor(matrix).step(residual)[0])
    np.testing.assert_allclose(step, -np.linalg.lstsq(dense, residual)[0], atol=1e-10)


@settings(derandomize=True, max_examples=10, deadline=None)
@given(st.integers(0, 1000), st.integers(2, 7))
def test_seams_leave_the_inverse_of_the_gram_matrix_as_it_is(seed, count):
    generator, pairs = np.random.default_rng(seed), list(combinations(range(count), 2))
    joined = [pair for pair in pairs if pair == (0, 1) or generator.random() < 0.5]
    # Each block has rows of its own, thin seams with some others, and rows of a last block that touches them all.
    owners = [(each, count) for each in range(count) for _ in range(70)] + joined * 6
    rows = [np.flatnonzero([each in pair for pair in owners]) for each in range(count + 1)]
    blocks = [Block(each, generator.normal(size=(len(each), 64 if n < count else 2))) for n, each in enumerate(rows)]
    matrix = BlockMatrix(blocks, len(owners))
    assert len(Gram(matrix).sizes) == count + 1 + len(joined)
    vector = generator.normal(size=64 * count + 2)
    np.testing.assert_allclose(matrix.transpose(matrix.apply(Factor(matrix).solve(vector))), vector, atol=1e-10)
