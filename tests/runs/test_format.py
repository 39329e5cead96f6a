import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import neuralpde
from tests.runs.support import ask

FIXTURES = Path(__file__).parents[1] / "fixtures"
RECORDS = sorted(FIXTURES.glob("format-*/*.json"))


def each(records):
    return pytest.mark.parametrize("record", records, ids=lambda path: f"{path.parent.name}/{path.stem}")


def copy_of(record, tmp_path):
    return shutil.copytree(record.with_name(f"{record.stem}-001"), tmp_path / f"{record.stem}-001")


def assert_same_values(result, record):
    stored = json.loads(record.read_text())
    for expression, values in stored["values"].items():
        found = result[expression].columns(np.array(stored["points"]))[0]
        np.testing.assert_allclose(found, values, rtol=0, atol=1e-11 * np.abs(values).max())


@each(RECORDS)
def test_a_stored_run_gives_the_values_that_it_gave(record):
    assert_same_values(neuralpde.open_run(record.stem, record.parent), record)


@each([path for path in RECORDS if not path.stem.startswith("stopped")])
def test_a_stored_run_scores_as_it_did(record, tmp_path):
    run = copy_of(record, tmp_path)
    before = json.loads((run / "metrics.json").read_text())
    after = ask("eval", run, "--seed", before["scoring_seed"])
    assert after["verdict"] == before["verdict"] == "solved"
    for key in ("relative_l2", "outputs", "fitted"):
        assert after[key] == (before[key] and pytest.approx(before[key], rel=1e-6, abs=1e-12))
    assert (after["network_relative_l2"] is None) == (
        after["method"]["engine"] == "elements" or not after["relative_l2"]
    )
    if before["network_relative_l2"]:
        assert after["network_relative_l2"] == pytest.approx(before["network_relative_l2"], rel=0.1)
    assert_same_values(neuralpde.open_run(run), record)


@each([path for path in RECORDS if path.stem.startswith("stopped")])
def test_a_stored_unfinished_run_resumes(record, tmp_path):
    metrics = ask("resume", copy_of(record, tmp_path), "--no-plots")
    assert metrics["verdict"] == "solved" and metrics["relative_l2"] < metrics["accept"]


def test_a_format_1_table_stays_a_spline_when_trained_further(tmp_path):
    record = FIXTURES / "format-1" / "table.json"
    run = copy_of(record, tmp_path)
    before = json.loads((run / "metrics.json").read_text())["outputs"]
    assert neuralpde.open_run(run).output_errors == dict.fromkeys(before)
    for _ in range(2):
        after = ask("resume", run, "--set", "stop.error=1e-9", "--no-plots")["outputs"]
        assert after == pytest.approx(before, rel=1e-7)
    for kept in (run, *(run / "earlier").iterdir()):
        assert neuralpde.open_run(kept)["P(t)"](0.5) < 0, "only a spline dips between the rows 0 and 0"


def test_stored_runs_list_and_compare_with_their_engines(tmp_path):
    folder = FIXTURES / "format-1"
    engines = {row["name"]: row["engine"] for row in ask("list", "--results", folder) if row["status"] == "finished"}
    assert engines == {"corrected": "network+elements", "fitted": "elements", "pooled": "network", "table": "elements"}
    rows = ask("compare", "corrected", "fitted", "--results", folder, "--plot", tmp_path / "both.png")["runs"]
    assert [row["engine"] for row in rows] == ["network+elements", "elements"]
