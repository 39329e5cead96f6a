"""A march that cannot afford the digits that it aims at still delivers those that are needed."""

from neuralpde.elements.least_squares.controls import Controls
from neuralpde.elements.least_squares.effort import Effort
from neuralpde.elements.least_squares.solve import continuation_for, run
from neuralpde.elements.request import Request
from neuralpde.forms.progress import finish
from neuralpde.forms.scales import find_scales
from neuralpde.timing import Stopwatch
from tests.solve.support import described

ACCEPT = 1e-4


def test_a_march_is_repeated_without_its_spare_digits():
    conditions = ["u = 0 on boundary", "u(0, x) = sin(pi*x)", "u_t(0, x) = 0"]
    config = described({"t": [0, 6], "x": [0, 1]}, "u_tt = u_xx", conditions)
    request = Request(config.problem, find_scales(config.problem), config.settings.stop, ACCEPT, Stopwatch())
    controls = Controls(effort=Effort(first_tolerance=1e-2, for_spare_digits=0.0))
    found = finish(run(continuation_for(request, controls), controls, {}))
    assert found.gaps["u"].worst < ACCEPT
    assert 1e-7 < found.method["elements"]["tolerance"] < 1e-2
