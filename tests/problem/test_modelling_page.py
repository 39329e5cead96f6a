"""The examples of special kinds of model are solved, and give the numbers in their comments."""

import pytest

from neuralpde import api
from tests.problem.manual import sections, stated_results, write_example

PAGES = ("modelling", "fractional", "control", "fitting")
SECTIONS = {title: text for title, text in sections(*PAGES).items() if stated_results(text)}


@pytest.mark.parametrize("title", SECTIONS)
def test_example(title, tmp_path):
    result = api.train(api.load(write_example(SECTIONS[title], tmp_path), ["stop.error=1e-8"]), None)
    assert (result.verdict, list(result.metrics["warnings"])) == ("solved", [])
    assert result.metrics["fitted"] | dict(result.outputs) == pytest.approx(stated_results(SECTIONS[title]), rel=1e-7)
