from pathlib import Path

import numpy as np
import pytest

from neuralpde.errors import InputError
from neuralpde.language.nodes import Jet, Leaf
from neuralpde.problem.files import sheets
from neuralpde.problem.files.text import opened
from neuralpde.problem.load import config_from
from tests.problem.support import HEAT, build, values_of

CLEAN = "t,x,u\n0.5,0.25,1293.5\n1,0.125,-2\n"


@pytest.fixture
def saved(tmp_path):
    def save(text):
        path = tmp_path / "values.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return str(path)

    return save


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        f"```csv\n{CLEAN}```\n",
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("x,u", "x (µm),u (°C)").encode("cp1252"),
        "# t x u\n0.5  0.25 1293.5\n1.0 1.25e-1 -2\n",
        "Run of t and x, 2 May\nrate,3\n\n" + CLEAN,
        "U , X,T,\n\n1293.5,0.25,0.5,\n,,,\n−2,0.125,1,\n\n",
        "t (s),x [m],u / K\n0.5,0.25,1293.5\n1,0.125,-2\n",
        "t,x,u\ns,m,1/s\n0.5,0.25,1293.5\n1,0.125,-2\n",
        't,x,u\n"0.5","0.25","1,293.5"\n1,0.125,-2\n',
        "t;x;u\n0,5;0,25;1.293,5\n1;0,125;-2\n",
        ",t,x,u\n0,0.5,0.25,1293.5\n1,0.7,0.7,\n2,0.8,0.7,#N/A\n3,1,0.125,-2\n",
    ],
)
def test_files_as_people_save_them(saved, text):
    problem = build(HEAT, data=[saved(text)])
    (column,) = problem.data
    assert (column.expression, column.unknown, problem.warnings) == (Leaf(Jet(0)), "u", ())
    assert (column.points.tolist(), column.values.tolist()) == ([[0.5, 0.25], [1, 0.125]], [1293.5, -2])


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (CLEAN + "1,1,abc\n", 4, "not a number"),
        (CLEAN + "1,1,1_0\n", 4, "not a number"),
        (CLEAN + "1,1,1e999\n", 4, "too large"),
        (CLEAN + "1,0,5,2,5\n", 4, "decimal marks"),
        (CLEAN + "\n1,,3\n", 5, "no value for 'x'"),
        (CLEAN + "1,2,3\n", 4, "outside the region"),
        (CLEAN + '1,1,"3\n', 4, "quotation mark"),
        ("t;x;u\n1;1;1.234\n", 2, "thousands separator"),
        ('t,x,u\n1,1,"1,234"\n', 2, "thousands separator"),
        ("t,y,u\n1,1,1\n", 1, "no column is headed 'x'"),
        ("t,x,u,u\n1,1,1,1\n", 1, "two columns"),
        ("t,x,w\n1,1,1\n", 1, "no column holds"),
        ("t,x,u\n", None, "no header with numbers"),
        (CLEAN.encode("utf-16-le"), None, "UTF-8"),
        (b"PK\x03\x04\x14\x00\x06\x00", None, "workbook"),
        ("1" * 200_000, None, "characters"),
    ],
    ids=lambda value: str(value)[-16:],
)
def test_faults_name_their_line_and_cause(saved, text, line, cause):
    with pytest.raises(InputError, match=cause) as raised:
        build(HEAT, reference=saved(text))
    assert raised.value.source.line == line


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["µ", "t,T (°C),Größe ±\n1,2\n", "é°\n" * 400_000, "a" + "é°," * 400_000], ids=len)
def test_text_comes_back_as_it_was_saved(saved, text, encoding):
    with opened(Path(saved(text.encode(encoding)))) as file:
        assert file.read() == text


def test_a_name_in_another_case_is_not_taken_for_a_declared_one(saved):
    with pytest.raises(InputError, match="no column is headed 't'"):
        build(HEAT, unknowns=["T"], equations=["T_t = T_xx"], conditions=[], data=[saved("T,x\n1,1\n")])


def test_headings_may_be_expressions_and_notes_are_left_out(saved):
    problem = build(HEAT, data=[saved("t,x,u_x,note\n1,1,3,door open\n")])
    assert [each.expression for each in problem.data] == [Leaf(Jet(0, (1,)))]
    assert "'note' is left out" in problem.warnings[0]


def test_columns_and_sigma(saved):
    columns = {"Time": "t", "Depth": "x", "Flux": "-2*u_x"}
    file = saved("Time,Depth,Flux,Error,u\n1,0.5,3,0.25,9\n0,0,,,9\n")
    (column,) = build(HEAT, data=[{"file": file, "columns": columns, "sigma": "Error"}]).data
    assert column.expression == -2 * Leaf(Jet(0, (1,)))
    assert (column.points.tolist(), column.values.tolist(), column.sigma.tolist()) == ([[1, 0.5]], [3], [0.25])


def test_paths_can_be_redirected(saved, tmp_path):
    copy = tmp_path / saved(CLEAN)
    config = config_from({"pde": HEAT | {"data": ["gone.csv"]}}, files={"gone.csv": copy})
    assert (config.files, len(config.problem.data)) == ({"gone.csv": copy}, 1)


def test_points_come_in_chunks_with_their_lines(saved, tmp_path):
    points = np.random.default_rng(0).random((25, 2))
    path = tmp_path / saved("x,label,t\n" + "".join(f"{x!r},p,{t!r}\n" for t, x in points.tolist()))
    chunks = list(sheets.read_points(path, build(HEAT).domain, rows=10))
    assert [len(lines) for _, lines in chunks] == [10, 10, 5]
    assert np.array_equal(np.vstack([chunk for chunk, _ in chunks]), points)
    assert np.concatenate([lines for _, lines in chunks]).tolist() == list(range(2, 27))


@pytest.mark.parametrize("layout", ["s,value\n{x},{y}", "k,s\n{y},{x}", "id,x,c,k\n7,{x},0,{y}"])
def test_a_spline_reproduces_a_cubic(saved, layout):
    header, row = layout.split("\n")
    file = saved("\n".join([header, *(row.format(x=x, y=x**3) for x in (0.5, 0, 1, 0.75, 0.125, 1))]))
    found = values_of(build(HEAT, tables={"k": {"file": file, "join": "spline"}}), "[k(x), diff(k(x^2), x)]", [0, 0.3])[
        0
    ]
    np.testing.assert_allclose(found, [0.3**3, 6 * 0.3**5])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,k\n0,1\n0.999,2\n", "never extrapolated"),
        ("x,k\n0,1\n0,2\n1,2\n", "two values at 0"),
        ("id,s,k\n0,0,1\n1,1,2\n0,1,3\n", "wrong number of arguments"),
        ("x,a,b\n0,0,1\n1,1,2\n", "not clear which columns"),
        ("0,1\n0.5,3\n1,2\n", "header|not clear which columns"),
    ],
)
def test_a_table_is_never_guessed_at(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        build(HEAT, tables={"k": saved(text)}, conditions=["u(0, x) = k(x)"])
