"""Each kind of model resumes and is read from its run folder alone, after its input files have changed."""

import pytest

import neuralpde
from tests.geometry.meshes import as_binary, hull
from tests.runs.support import call, read_rows, trace, write
from tests.runs.test_resume import Crash, after, crash, unbroken

FILES = {
    "k.csv": b"y\\x,0,0.5,1\n0,1,1.5,2\n1,1,1.5,2\n",
    "part.stl": as_binary(1000 * hull([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]])),
}
# A problem, a point, an expression, and its value there.
MODELS = {
    "a part and a map": (
        """
  domain: {x: [0, 1], y: [0, 1], z: [0, 1]}
  shapes: {part: {mesh: {file: part.stl, scale: 0.001}}}
  region: part
  tables: {k: k.csv}
  equations: ["div(k(x, y)*grad(u)) = 1"]
  conditions: [u = x on boundary]""",
        "x,y,z\n0.2,0.3,0.1",
        "u*k(x, y)",
        0.24,
    ),
    "a load on a whole line": (
        """
  domain: {x: [-inf, inf]}
  equations: [u - u'' = 2*delta(x - 1)]
  conditions: [u = 0 on boundary]""",
        "x\n3",
        "log(u)",
        -2,
    ),
    "minimize": (
        """
  domain: {t: [0, inf]}
  unknowns: [y, w]
  equations: [y' = w]
  conditions: [y(0) = 1]
  minimize: integral(y^2 + w^2, t, 0, inf)""",
        "t\n1.5",
        "log(-w)",
        -1.5,
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_run_needs_only_its_folder(name, tmp_path):
    text, point, expression, value = MODELS[name]
    for file, content in FILES.items():
        (tmp_path / file).write_bytes(content)
    path = write(tmp_path, "stop: {error: 1e-7}\npde:" + text)
    whole = unbroken(path)
    with pytest.raises(Crash):
        neuralpde.train(neuralpde.load(path), tmp_path, options=after(1, crash, every=0))
    for file in (*FILES, path.name):
        (tmp_path / file).write_text("something else")
    run = (tmp_path / "case-001").rename(tmp_path / "moved")
    call("resume", run, "--no-plots")
    assert trace(run) == trace(whole.folder)
    (tmp_path / "in.csv").write_text(point)
    call("eval", run, "--points", tmp_path / "in.csv", "--out", tmp_path / "out.csv", "--expr", expression)
    assert float(read_rows(tmp_path / "out.csv")[0][expression]) == pytest.approx(value, rel=1e-5)
