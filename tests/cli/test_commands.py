import csv
import io
import subprocess
import sys
from html.parser import HTMLParser

import pytest

from neuralpde.runs.examples import examples
from neuralpde.runs.tables import Style, render
from tests.runs.support import DECAY, ask, call, read_rows, strict_json, write


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_train_prints_its_metrics_and_eval_scores_on_other_points(tmp_path):
    path = write(tmp_path, DECAY)
    result = call("train", path, "--set", "pde.define.k=3", "--json")
    metrics, folder = strict_json(result.stdout), tmp_path / "results" / "case-001"
    assert "u' = -k*u" in result.stderr
    assert metrics == strict_json((folder / "metrics.json").read_text())
    assert (metrics["run_id"], metrics["verdict"]) == ("case-001", "solved") and metrics["relative_l2"] < 1e-9
    assert {"import", "load", "check", "scoring", "plots"} <= metrics["timings"].keys()
    assert {"jacobian", "gram", "factoring"} <= metrics["work"].keys()
    assert (folder / "config.yaml").read_text() == DECAY
    again = ask("eval", "case", "--no-plots")
    assert again["scoring_seed"] != metrics["scoring_seed"] and again["relative_l2"] < 1e-9
    (tmp_path / "in.csv").write_text("t\n1\n")
    call("eval", "case", "--points", "in.csv", "--out", "out.csv", "--expr", "-u")
    assert float(read_rows(tmp_path / "out.csv")[0]["'-u"]) == pytest.approx(-0.049787068367863944)


def test_a_run_that_is_not_solved_is_saved_and_exits_with_3(tmp_path):
    path = write(tmp_path, DECAY.replace("exp(-k*t)", "exp(-2*t)"))
    result = call("train", path, "--no-plots", status=3)
    assert "case-001: inaccurate" in result.stdout and "Warning" in result.stderr
    assert ask("list")[0]["verdict"] == ask("eval", "case", "--no-plots")["verdict"] == "inaccurate"


def test_bad_input_exits_with_2_and_makes_no_run(tmp_path):
    path = write(tmp_path, DECAY.replace("-k*u", "-q*u"))
    assert "case.yaml:4: 'q' is not defined" in ask("train", path, status=2)["error"]
    call("train", "absent.yaml", status=2)
    call("train", write(tmp_path, DECAY), "--results", path, status=2)
    call("train", path, "--processes", 2, status=2)
    assert ask("list") == [] and not (tmp_path / "results").exists()


def test_check_reports_and_draws_without_making_a_run(tmp_path):
    report = ask("check", write(tmp_path, DECAY.replace("exp(-k*t)", "exp(k*t)")))
    assert report["linear"] and any("does not satisfy" in warning for warning in report["warnings"])
    assert (tmp_path / report["plot"]).read_bytes().startswith(b"\x89PNG") and ask("list") == []


def test_compare_shows_only_the_settings_that_differ(tmp_path):
    for k in (1, 2):
        call("train", write(tmp_path, DECAY), "--set", f"pde.define.k={k}", "--no-plots")
    rows = list(csv.DictReader(io.StringIO(call("compare", "case-001", "case-002", "--format", "csv").stdout)))
    assert list(rows[0])[:3] == ["run_id", "pde.define.k", "verdict"]
    assert [row["pde.define.k"] for row in rows] == ["1", "2"]
    assert (tmp_path / "results" / "comparison.png").is_file()


def test_init_writes_a_file_that_trains_and_never_replaces_one(tmp_path):
    assert {row["example"] for row in ask("init", "--list")} == examples().keys() >= {"string", "wave_sine"}
    call("init", "mine", "--example", "logistic")
    assert ask("train", "mine.yaml", "--no-plots")["verdict"] == "solved"
    assert strict_json((tmp_path / "neuralpde.schema.json").read_text()) == ask("schema")
    written = (tmp_path / "mine.yaml").read_text()
    assert "exists already" in call("init", "mine.yaml", status=2).stderr
    assert (tmp_path / "mine.yaml").read_text() == written
    settings = (
        written.replace("\n# seed", "\nseed").replace("\n# network", "\nnetwork").replace("\n# sampler", "\nsampler")
    )
    call(
        "check",
        write(tmp_path, settings.replace("\n# optimizer", "\noptimizer").replace("\n# stop", "\nstop")),
        "--no-plots",
    )


@pytest.mark.parametrize("name", ["../x", "<script>alert(1)</script>", r"$\a$ \e[2J", "=1+1", "é/" * 60])
def test_names_stay_harmless_text(tmp_path, name):
    quoted = name.replace(r"\a", r"\\a")
    result = call("train", write(tmp_path, f'name: "{quoted}"\n{DECAY}'))
    (folder,) = (tmp_path / "results").iterdir()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["case.yaml", "results"]
    assert "\x1b" not in result.output + call("list").output
    (row,) = csv.DictReader(io.StringIO(call("list", "--format", "csv").stdout))
    assert row["name"][0] != "=" and row["run_id"][0].isalnum()
    assert ask("resume", name.replace(r"\e", "\x1b"))["run_id"] == folder.name
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.feed((folder / "report.html").read_text(encoding="utf-8"))
    assert "math" in tags and "script" not in tags


def test_tables_escape_markup():
    rows = [{"a_b": "<i>|$x$\n\\input{y}", "n": -1.5}]
    assert render(rows, Style.MARKDOWN).splitlines()[2] == r"| \<i\>\|\$x\$ \\input{y} | -1.5 |"
    latex = r"\textless{}i\textgreater{}\textbar{}\$x\$ \textbackslash{}input\{y\} & -1.5 \\"
    assert render(rows, Style.LATEX).splitlines()[2:5] == [r"a\_b & n \\", r"\hline", latex]


# An easy run needs none of these, and each would add to its start-up.
HEAVY = {"rich", "meshio", "neuralpde.elements.galerkin.rounds"} | {
    f"scipy.{name}" for name in ("integrate", "interpolate", "optimize", "sparse", "spatial", "special", "stats")
}
COOLING = """
pde:
  domain: {t: [0, 1], x: [0, pi]}
  equations: [u_t = u_xx]
  conditions: ["u(0, x) = sin(x)", u = 0 on boundary]
"""


@pytest.mark.parametrize(
    ("arguments", "status", "spared"),
    [
        ("--help", 0, {"jax", "sympy", "numpy", "matplotlib"}),
        ("list", 0, {"jax", "sympy", "numpy", "matplotlib"}),
        ("train broken.yaml", 2, {"jax", "matplotlib"}),
        ("train case.yaml", 0, {"jax", "matplotlib", *HEAVY}),
        ("train map.yaml", 0, {"jax", "matplotlib.pyplot", *HEAVY}),
    ],
)
def test_commands_import_only_what_they_need(tmp_path, arguments, status, spared):
    write(tmp_path, DECAY)
    write(tmp_path, DECAY.replace("-k*u", "-k*"), "broken")
    write(tmp_path, COOLING, "map")
    command = [sys.executable, "-X", "importtime", "-m", "neuralpde", *arguments.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == status and "typer" in imported and not imported & spared


def test_the_shell_is_offered_completions():
    variables = {"_NEURALPDE_COMPLETE": "complete_bash", "COMP_WORDS": "neuralpde tr", "COMP_CWORD": "1"}
    done = subprocess.run([sys.executable, "-m", "neuralpde"], env=variables, capture_output=True, text=True)
    assert done.stdout.split() == ["train"]


def test_a_result_keeps_its_digits_whatever_its_name():
    row = dict.fromkeys(["relative_l2", "seconds.median", "outputs.spread", "pde.define.l2"], 0.123456)
    assert render([row]).split()[4:] == ["0.123", "0.123", "0.123456", "0.123456"]
