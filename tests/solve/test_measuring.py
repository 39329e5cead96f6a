"""The estimate of a network's error, where elements measure it."""

from neuralpde.accuracy.norms import worst_of
from neuralpde.elements.engine import solve_on_elements
from neuralpde.elements.request import Request
from neuralpde.forms.progress import finish
from neuralpde.forms.scales import find_scales
from neuralpde.solve.conclusion import with_elements
from neuralpde.solve.network_stage import Network
from neuralpde.timing import Stopwatch
from tests.solve.support import XY, described, error, solved

WAVY = XY, ["laplace(u) = -250*sin(13*x)*sin(9*y)"], ["u = sin(13*x)*sin(9*y) on boundary"], "sin(13*x)*sin(9*y)"


def test_a_solution_that_beats_the_elements_does_not_inherit_their_error():
    config = described(*WAVY, settings={"correction": False})
    problem, settings, scales = config.problem, config.settings, find_scales(config.problem)
    request = Request(problem, scales, settings.stop, settings.accept, Stopwatch(), enough=lambda found: True)
    rough = finish(solve_on_elements(request))
    accurate = Network(solved(*WAVY).solution, diverged=False, method={})
    outcome = with_elements(accurate, rough, settings, scales)
    assert error(outcome) < outcome.estimates["u"] < worst_of(rough.gaps) / 5
