"""The peers are given the same problems as neuralpde, and the report reads their runs rightly."""

import math

import mpmath
import numpy as np
import pytest

import neuralpde
from benchmarks import race_results
from benchmarks.paths import config
from benchmarks.peers.problems import PROBLEMS
from benchmarks.race import engine_settings
from benchmarks.race_report import margins, report
from benchmarks.race_results import Result
from neuralpde.language.evaluate import at_points
from neuralpde.problem.load import load_config


class ExactJet:
    """A problem's closed form at one point, differentiated by mpmath."""

    class xp:
        sin, cos, exp, cosh, arctan = mpmath.sin, mpmath.cos, mpmath.exp, mpmath.cosh, mpmath.atan

    def __init__(self, problem, point):
        self.exact, self.z = problem.exact, [mpmath.mpf(value) for value in point]

    def __call__(self, *columns, of=0):
        orders = [columns.count(column) for column in range(len(self.z))]
        return mpmath.diff(lambda *z: self.exact(self.xp, z)[of], self.z, orders)

    def laplace(self, columns, of=0):
        return sum(self(column, column, of=of) for column in columns)


@pytest.mark.parametrize("name", [name for name, problem in PROBLEMS.items() if problem.exact])
def test_the_peers_problems_are_the_examples(name):
    problem, example, rng = PROBLEMS[name], neuralpde.load(config(name)).problem, np.random.default_rng(0)
    assert np.transpose(problem.ranges) == pytest.approx(np.array([example.domain.lower, example.domain.upper]))
    points = problem.points(5, rng)
    for unknown, values in zip(example.unknowns, problem.exact(np, points.T), strict=True):
        assert at_points(unknown.parts[0].exact, points) == pytest.approx(values)
    for faces, residuals in [([{}], problem.equations), *((own.faces, own.residuals) for own in problem.conditions)]:
        for point in problem.points(len(faces), rng, faces):
            assert max(map(abs, residuals(ExactJet(problem, point)))) < 1e-12


def test_our_network_races_with_no_correction():
    network, elements = (
        load_config(config("burgers"), engine_settings(solver, "burgers")).settings
        for solver in ("network", "elements")
    )
    assert (network.network.kind, network.correction, elements.network) == ("dgm", False, None)


def runs(solver, *curves):
    return [Result("burgers", solver, seed, 60, curve, 10**8) for seed, curve in enumerate(curves)]


def test_margins_use_medians_and_ignore_what_came_too_late():
    ours = runs("network", [(2, 1e-6), (5, 1e-12)], [(3, 1e-6), (6, 1e-11)], [(50, 1e-3)])
    field = {
        "network": ours,
        "elements": runs("elements", [(1, 1e-15)]),
        "jinns": runs("jinns", [(12, 1e-5), (15, 1e-7), (40, 1e-8), (61, 1e-15)]),
    }
    assert margins(field, 60) == ["jinns", pytest.approx(1e3), None, 6, None, 15 / 6]
    assert field["jinns"][0].time_to(1e-9) == math.inf


def test_a_partial_race_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(race_results, "RESULTS", tmp_path)
    for result in runs("network", [(2.5, 1e-6)]) + runs("deepxde", [(9.0, 1e-2)]):
        result.save()
    report(60)
    folder = tmp_path / "race" / "60s"
    assert "burgers,neuralpde: network alone,1,1e-06,2.5,2.5,2.5,,,,,,,100" in (folder / "times.csv").read_text()
    assert (folder / "race.png").read_bytes().startswith(b"\x89PNG")
