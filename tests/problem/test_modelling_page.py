"""The examples of special kinds of model are solved, and give the numbers in their comments."""

import re
from pathlib import Path

import pytest

from neuralpde import api

DOCS = Path(__file__).parents[2] / "docs"
PAGES = [
    (DOCS / f"{page}.md").read_text(encoding="utf-8") for page in ("modelling", "fractional", "control", "fitting")
]
STATED = re.compile(r"(\w+): .*# ([\d.]+)$", re.MULTILINE)
SECTIONS = dict(each.split("\n", 1) for page in PAGES for each in page.split("\n## ")[1:] if STATED.search(each))


@pytest.mark.parametrize("title", SECTIONS)
def test_example(title, tmp_path):
    (text,) = re.findall(r"```yaml\n(.*?)```", SECTIONS[title], re.DOTALL)
    tables = re.findall(r"`(\w+\.csv)`:\s+```csv\n(.*?)```", SECTIONS[title], re.DOTALL)
    for name, content in [("problem.yaml", text), *tables]:
        (tmp_path / name).write_text(content, encoding="utf-8")
    result = api.train(api.load(tmp_path / "problem.yaml", ["stop.error=1e-8"]), None)
    assert (result.verdict, list(result.metrics["warnings"])) == ("solved", [])
    stated = {name: float(value) for name, value in STATED.findall(text)}
    assert result.metrics["fitted"] | dict(result.outputs) == pytest.approx(stated, rel=1e-7)
