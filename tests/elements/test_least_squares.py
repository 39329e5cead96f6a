from dataclasses import replace
from itertools import combinations

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neuralpde.arrays import use_float64
from neuralpde.elements import mesh
from neuralpde.elements.basis import Basis
from neuralpde.elements.least_squares.assembly.system import System
from neuralpde.elements.least_squares.starts.first_mesh import first_mesh
from neuralpde.elements.least_squares.task import Task
from neuralpde.elements.linalg.blocks import Block, BlockMatrix
from neuralpde.elements.linalg.factor import Factor
from neuralpde.elements.linalg.gram import Gram
from neuralpde.forms.scales import find_scales
from neuralpde.forms.structure import find_structure
from neuralpde.language.nodes import Jet
from tests.solve.support import example


def random_elements(name):
    problem = example(name).problem
    scales = find_scales(problem)
    task = Task(problem, find_structure(problem), scales)
    elements = first_mesh(task)
    elements = mesh.split(elements, np.ones(elements.lower.shape, bool))
    decay = 0.4 ** elements.basis.multi_indices.sum(axis=1)
    return task, scales, replace(elements, weights=np.random.default_rng(0).normal(size=elements.weights.shape) * decay)


def test_the_basis_functions_are_chebyshev_polynomials():
    x, basis = np.linspace(-2, 2, 50)[:, None], Basis(1, 5)
    functions = basis.functions(basis.tables(x, 2 + 0 * x, [0]), ())
    np.testing.assert_allclose(functions.T, np.cos(np.arange(6) * np.arccos(x / 2)), atol=1e-13)


def test_jets_agree_with_autodiff():
    use_float64()
    elements, point, jet = random_elements("burgers")[2], np.array([0.3, 0.6]), Jet(0, (0, 1, 1, 1))

    def value(t, x):
        return elements.jets(jnp.array([[t, x]]), [Jet(0)], jnp)[Jet(0)][0]

    expected = jax.jit(jax.jacfwd(jax.jacfwd(jax.jacfwd(jax.jacfwd(value, 1), 1), 1), 0))(*point)
    assert elements.jets(point[None], [jet])[jet][0] == pytest.approx(float(expected), rel=1e-10)


@pytest.mark.parametrize(
    "name", ["kovasznay", "space_time_fractional", "fractional_order", "particle_in_a_box", "american_put"]
)
def test_the_jacobian_agrees_with_differences_of_the_residual(name):
    task, scales, elements = random_elements(name)
    system = System(task, elements, None, scales.sizes)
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
    # Each block has rows of its own, thin interfaces with some others, and rows of a last block that touches them all.
    owners = [(each, count) for each in range(count) for _ in range(70)] + joined * 6
    rows = [np.flatnonzero([each in pair for pair in owners]) for each in range(count + 1)]
    blocks = [Block(each, generator.normal(size=(len(each), 64 if n < count else 2))) for n, each in enumerate(rows)]
    matrix = BlockMatrix(blocks, len(owners))
    assert len(Gram(matrix).sizes) == count + 1 + len(joined)
    vector = generator.normal(size=64 * count + 2)
    np.testing.assert_allclose(matrix.transpose(matrix.apply(Factor(matrix).solve(vector))), vector, atol=1e-10)
