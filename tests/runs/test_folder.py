import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import neuralpde
from neuralpde.runs.folder import Run, create_run, find_run
from tests.runs.support import DECAY, ask, call, finish, spawn, write


def empty_run(results, name):
    return create_run(results, name, lambda path: None)


def test_runs_made_at_once_get_a_number_each(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        runs = list(pool.map(lambda _: empty_run(tmp_path, "a"), range(40)))
    assert sorted(run.id for run in runs) == [f"a-{n:03d}" for n in range(1, 41)]
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(run.id for run in runs)


def test_a_run_is_found_by_id_name_or_folder(tmp_path):
    (tmp_path / "a-998").mkdir()
    first, second, other = (empty_run(tmp_path, name) for name in ("a", "a", "a b"))
    assert (first.id, second.id) == ("a-999", "a-1000")
    wanted = ("a-999", "a", str(first.path), "a b")
    assert [find_run(each, tmp_path) for each in wanted] == [first, second, first, other]
    for absent in ("b", "a-001", "a/b", "x" * 5000):
        with pytest.raises(neuralpde.InputError, match="there is no run"):
            find_run(absent, tmp_path)


@pytest.fixture
def run(tmp_path):
    samples = "".join(f"{t},{np.exp(-1.5 * t):.17g}\n" for t in np.linspace(0, 2, 9))
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "samples.csv").write_text("t,u\n" + samples)
    text = DECAY.replace("define", "fit").replace("exact: {u: exp(-k*t)}", "data: [../in/samples.csv]")
    call("train", write(tmp_path / "in", text), "--results", tmp_path / "results", "--no-plots")
    return tmp_path / "results" / "case-001"


def test_a_moved_run_needs_nothing_outside_its_folder(run, tmp_path):
    assert not any(str(tmp_path).encode() in file.read_bytes() for file in run.rglob("*") if file.is_file())
    moved = run.rename(tmp_path / "moved")
    shutil.rmtree(tmp_path / "in")
    metrics = ask("eval", moved)
    assert metrics["run_id"] == "case-001" and metrics["fitted"]["k"] == pytest.approx(1.5, abs=1e-9)
    assert (moved / "plots" / "data.png").is_file()


@pytest.mark.parametrize(
    "name", ["run.json", "settings.json", "weights.safetensors", "metrics.json", "data/1-samples.csv"]
)
def test_a_damaged_file_is_named_and_harms_no_other_run(run, name):
    sound = shutil.copytree(run, run.with_name("other-001"))
    whole = (run / name).read_bytes()
    for content in (whole[: len(whole) // 2], b"", b"[]", b"{}", None):
        (run / name).unlink() if content is None else (run / name).write_bytes(content)
        assert f"{name}: this file is missing or damaged" in call("eval", run, status=2).stderr
        assert ask("list", "--results", run.parent)[-1]["verdict"] == "solved"
    assert ask("eval", sound, "--no-plots")["verdict"] == "solved"


def test_another_format_is_refused(run):
    (run / "run.json").write_text(json.dumps(Run(run).manifest | {"format": 99}))
    assert "format 99" in call("eval", run, status=2).stderr


def test_only_one_process_writes_to_a_run(run):
    with Run(run).locked():
        assert "in use" in finish(spawn("resume", run, "--further"), status=2)[1]


def test_a_link_in_a_run_is_not_written_through(run, tmp_path):
    victim = tmp_path / "victim"
    victim.write_text("mine")
    (run / ".lock").unlink()
    (run / ".lock").symlink_to(victim)
    call("eval", run, status=2)
    (run / "export").mkdir(exist_ok=True)
    (run / "export" / "solution.npz").symlink_to(victim)
    call("export", run, "--format", "npz", status=2)
    assert victim.read_text() == "mine"
