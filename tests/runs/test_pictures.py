import base64
import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import neuralpde
from neuralpde.runs.typeset import typeset
from tests.runs.support import DECAY, HEAT, RING, write

POLAR = """\
stop: {error: 1e-5}
pde:
  domain: {r: [1, 2], theta: [0, pi]}
  coordinates: polar
  equations: [laplace(u) = 0]
  conditions: [u = r*cos(theta) on boundary]
  reference: reference.csv
"""


def run(tmp_path, text):
    return neuralpde.train(neuralpde.load(write(tmp_path, text)), tmp_path).folder


@pytest.mark.parametrize(
    ("text", "more"), [(DECAY, []), (POLAR, []), (HEAT, ["final_time"])], ids=["curve", "polar", "time"]
)
def test_each_problem_gets_its_plots_and_a_report_that_holds_them(tmp_path, text, more):
    (tmp_path / "reference.csv").write_text("r,theta,u\n1,0,1\n2,0,2\n1.5,3.141592653589793,-1.5\n")
    folder = run(tmp_path, text)
    plots = list((folder / "plots").iterdir())
    assert {path.stem for path in plots} == {"solution", "error", "estimate", "history", *more}
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert all(base64.b64encode(path.read_bytes()).decode() in page for path in plots)
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))


def test_the_report_of_a_half_line_states_the_users_problem(tmp_path):
    text = "pde: {domain: {t: [0, inf]}, unknowns: [u, w], equations: [u' = w], conditions: [u(0) = 1]"
    page = (run(tmp_path, text + ', minimize: "integral(u^2 + w^2, t, 0, inf)"}') / "report.html").read_text("utf-8")
    assert "t ∈ [0, ∞]" in page and "Minimize" in page


def test_a_hole_is_left_blank(tmp_path):
    pixels = np.asarray(Image.open(run(tmp_path, RING) / "plots" / "solution.png").convert("RGB")).astype(int)
    coloured = np.ptp(pixels, axis=2) > 30
    rows, columns = (np.flatnonzero(coloured.mean(axis) > 0.3) for axis in (1, 0))
    side = rows[-1] - rows[0]
    assert not coloured[rows[-1] - int(0.375 * side), columns[0] + int(0.375 * side)]
    assert coloured[rows[-1] - int(0.7 * side), columns[0] + int(0.375 * side)]


def test_the_animation_holds_the_solution(tmp_path):
    page = (run(tmp_path, HEAT) / "report.html").read_text(encoding="utf-8")
    film = json.loads(re.search(r'application/json">(.*?)</script>', page)[1])
    t, x = (np.linspace(*axis["range"], axis["count"]) for axis in film["axes"])
    (part,) = film["parts"]
    values = np.interp(np.frombuffer(base64.b64decode(part["levels"]), "<u2"), (0, 65534), part["range"])
    np.testing.assert_allclose(values, np.outer(np.exp(-t), np.sin(x)).ravel(), atol=1e-4)


@pytest.mark.parametrize(
    ("text", "reads"),
    [
        ("u_tt = nu*u_xx", "utt=ν⋅uxx"),
        ("y'' = -2.5e-03/(1 + y)", "y′′=−2.5×10−31+y"),
        ("dn(u) = 0 on boundary where 0 < x <= 1 and not y > 1", "∂ₙu=0onboundarywhere0<x≤1andnoty>1"),
        ("caputo(u, t, 0.5) = integral(u(s), s, 0, t)", "Dt0.5u=∫0t(u(s))ds"),
        ("sum(x[1::2]) + abs(sqrt(x[1]))^2", "∑(x1::2)+|x1|2"),
        ("integral(diff(u, x) on hole where y > 0) = u(inf)", "∫holewherey>0(∂xu)=u(∞)"),
        ("<b>no formula</b>", "<b>noformula</b>"),
    ],
)
def test_formulas_become_well_formed_mathml(text, reads):
    assert "".join("".join(ElementTree.fromstring(str(typeset(text))).itertext()).split()) == reads
