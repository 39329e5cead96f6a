"""Every example in the manual is solved, and gives the numbers in its comments."""

import pytest

from neuralpde.accuracy.scores import score
from neuralpde.forms.progress import finish
from neuralpde.problem.load import load_config
from neuralpde.solve.driver import solve
from tests.problem.manual import sections, stated_results, write_example

SECTIONS = sections("examples")


@pytest.mark.parametrize("title", SECTIONS)
def test_example(title, tmp_path):
    config = load_config(write_example(SECTIONS[title], tmp_path), ["stop.error=1e-7"])
    assert config.problem.warnings == ()
    outcome = finish(solve(config))
    errors = {name: each.relative_l2 for name, each in score(outcome.solution).items()}
    assert (outcome.verdict, max(errors.values()) < 1e-6) == ("solved", True), (errors, outcome.messages)
    found = outcome.solution.fitted() | outcome.solution.outputs()
    assert found == pytest.approx(stated_results(SECTIONS[title]), rel=1e-6)
