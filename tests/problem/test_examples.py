"""Every example in the manual is solved, and gives the numbers in its comments."""

import re
from pathlib import Path

import pytest

from neuralpde.accuracy.scores import score
from neuralpde.problem.load import load_config
from neuralpde.solve.driver import solve

MANUAL = (Path(__file__).parents[2] / "docs" / "examples.md").read_text(encoding="utf-8")
SECTIONS = dict(section.split("\n", 1) for section in MANUAL.split("\n## ")[1:])


def finish(steps):
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return end.value


@pytest.mark.parametrize("title", SECTIONS)
def test_example(title, tmp_path):
    (text,) = re.findall(r"```yaml\n(.*?)```", SECTIONS[title], re.DOTALL)
    tables = re.findall(r"`(\w+\.csv)`:\s+```csv\n(.*?)```", SECTIONS[title], re.DOTALL)
    for name, content in [("problem.yaml", text), *tables]:
        (tmp_path / name).write_text(content, encoding="utf-8")
    config = load_config(tmp_path / "problem.yaml", ["stop.error=1e-7"])
    assert config.problem.warnings == ()
    outcome = finish(solve(config))
    errors = {name: each.relative_l2 for name, each in score(outcome.solution).items()}
    assert (outcome.verdict, max(errors.values()) < 1e-6) == ("solved", True), (errors, outcome.messages)
    found = outcome.solution.fitted() | outcome.solution.outputs()
    stated = {name: float(value) for name, value in re.findall(r"(\w+): .*# ([\d.]+)$", text, re.MULTILINE)}
    assert found == pytest.approx(stated, rel=1e-6)
