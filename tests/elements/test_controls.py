"""Each part of the adaptive controller, alone."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from neuralpde.elements.least_squares.adaptivity.marking import Marker, Marking
from neuralpde.elements.least_squares.adaptivity.splitting import worst_within
from neuralpde.elements.least_squares.adaptivity.step_size import StepSize
from neuralpde.elements.least_squares.effort import Effort, Level
from neuralpde.elements.least_squares.fits.fitting import Fitting
from neuralpde.elements.least_squares.newton import GaussNewton
from neuralpde.elements.linalg.blocks import Block, BlockMatrix


@dataclass
class Rows:
    """A small dense problem. Its first unknown has a pole at `pole`."""

    residual: object
    slopes: object
    is_linear: bool = False
    has_switches: bool = False
    pole: float = -np.inf
    constraints: int = 9
    importance: float = 1.0
    noise_floor: float = 1e-15
    jacobians: int = 0

    def jacobian(self, vector):
        self.jacobians += 1
        values = np.array(self.slopes(vector), float)
        return BlockMatrix([Block(np.arange(len(values)), values)], len(values))

    def ridge_for(self, residual):
        return 0.0

    def within_bounds(self, vector):
        return vector

    def distance_to_pole(self, vector, step):
        return (self.pole - vector[0]) / step[0] if step[0] < 0 else np.inf


def rosenbrock():
    return Rows(lambda v: np.array([10 * (v[1] - v[0] ** 2), 1 - v[0]]), lambda v: [[-20 * v[0], 10], [-1, 0]])


def test_newton_follows_a_curved_valley():
    found = GaussNewton().minimise(rosenbrock(), np.array([-1.2, 1.0]), 1e-10)
    assert found.converged
    np.testing.assert_allclose(found.vector, [1, 1], atol=1e-10)


def test_newton_says_when_it_ran_out_of_factors():
    rows = rosenbrock()
    assert not GaussNewton(most_factors=2).minimise(rows, np.array([-1.2, 1.0]), 1e-10).converged
    assert rows.jacobians == 2


def test_newton_keeps_its_factor_near_a_root():
    rows = Rows(lambda v: v + v**2, lambda v: [1 + 2 * v])
    assert abs(GaussNewton().minimise(rows, np.array([0.01]), 1e-9).vector[0]) < 1e-11
    assert rows.jacobians == 1


def test_newton_stays_on_its_side_of_a_pole():
    """x/(x + 0.01) + x = 0.5 has a root on each side, and a full step from 1 lands near the wrong one."""
    rows = Rows(lambda v: v / (v + 0.01) + v - 0.5, lambda v: [0.01 / (v + 0.01) ** 2 + 1])
    beyond, own = np.sort(np.roots([1, 0.51, -0.005]))
    assert GaussNewton().minimise(rows, np.ones(1), 1e-9).vector[0] == pytest.approx(beyond)
    assert GaussNewton().minimise(replace(rows, pole=-0.01), np.ones(1), 1e-9).vector[0] == pytest.approx(own)


def test_newton_gives_up_at_once_on_rows_that_are_not_finite():
    rows = Rows(lambda v: v * np.nan, lambda v: [[1.0]])
    assert not GaussNewton().minimise(rows, np.ones(1), 1e-9).converged
    assert rows.jacobians == 1


def marking(rough):
    rough = np.array(rough)
    return Marking(None, np.ones(1), 1e-6, rough.max(axis=1), rough)


def test_the_worst_elements_are_split_along_their_rough_axes():
    found = marking([[1e-2, 1e-5], [5e-3, 5e-3], [1e-4, 1e-4], [1e-8, 1e-8]])
    along, too_long = Marker().marks(found, None, np.ones((4, 2), bool))
    assert along.tolist() == [[True, False], [True, True], [False, False], [False, False]]
    assert not too_long


def test_a_slab_that_is_rough_in_time_is_shortened_and_never_split_in_time():
    along, too_long = Marker().marks(marking([[1e-2, 5e-3], [1e-5, 1e-4]]), 0, np.ones((2, 2), bool))
    assert along.tolist() == [[False, False], [False, True]]
    assert too_long


def test_scarce_room_goes_to_the_worst_elements():
    kept = worst_within(np.ones((3, 2), bool), np.array([1.0, 3.0, 2.0]), room=7)
    assert kept.all(axis=1).tolist() == [False, True, True]


@pytest.mark.parametrize("length", [1e-4, 30.0])
def test_slabs_settle_at_the_length_that_meets_the_tolerance(length):
    """The error of a slab is its length to the power of the degree."""
    control, degree, tolerance = StepSize(), 16, 1e-8
    for _ in range(30):
        error = length**degree
        if error > tolerance:
            length *= control.shorter(error / tolerance, degree, slow=False)
        else:
            length *= control.longer(error, degree, degree, control.aim_for(tolerance, 0.0))
    assert 0.6 < length / tolerance ** (1 / degree) < 1


def test_the_better_or_rougher_an_answer_the_less_work_follows_it():
    effort, level = Effort(), Level(1e-4, 1e-5, 1.0, 1.0)
    assert effort.spare_work(level) == effort.once_accepted
    assert effort.spare_work(level._replace(error=1e-11)) < effort.spare_work(level) / 4
    assert effort.spare_work(level._replace(is_rough=True)) < effort.spare_work(level) / 2


def test_digits_are_bought_within_the_allowance_and_no_further_than_the_goal():
    effort, level = Effort(), Level(1e-4, 1e-4, 1.0, 1.0)
    assert effort.spare_digits(level, 0.25, allowance=20) == pytest.approx(4)
    assert effort.spare_digits(level, 0.25, allowance=4) == effort.spare_digits(level, 0.25, allowance=-1) == 0
    assert effort.digits_towards(2e-6, level, 0.25, allowance=1e9) == pytest.approx(3)


def test_dear_digits_raise_the_price_of_the_next():
    effort, first = Effort(), Level(1e-4, 1e-4, 1.0, 1.0)
    usual = effort.price(first, None, 2, has_kink=False)
    assert effort.price(Level(1e-6, 1e-6, 1.1, 1.0), first, 2, has_kink=False) == usual
    assert effort.price(Level(1e-6, 1e-6, 100.0, 1.0), first, 2, has_kink=False) > 3 * usual


def test_a_step_of_the_constants_ignores_their_units_and_keeps_their_bounds():
    slopes, units = np.random.default_rng(0).normal(size=(9, 2)), np.array([1e-9, 1e9])
    misfits, endless = -slopes @ [2.0, 3.0], np.full(2, np.inf)
    np.testing.assert_allclose(Fitting().step(slopes / units, misfits, (-endless, endless)).change, [2e-9, 3e9])
    bounded = Fitting().step(slopes, misfits, (-endless, np.array([1.0, np.inf])))
    assert bounded.resting.tolist() == [1, 0]
    assert 0.999 < bounded.change[0] < 1


def test_only_the_constants_in_an_unfelt_change_are_unidentified():
    first, second = np.random.default_rng(0).normal(size=(2, 9))
    slopes = np.column_stack([first, second, 1e6 * first, 0 * first])
    assert Fitting().unidentified(slopes).tolist() == [True, False, True, True]
