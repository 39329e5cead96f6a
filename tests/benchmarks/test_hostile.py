"""A quick sample of the hostile problems. `make trust` runs all of them."""

from dataclasses import replace

import pytest

from benchmarks.hostile import trial

# Those of these families take many seconds. tests/accuracy has two spots on plates.
SLOW = {"spot_on_a_plate", "spot_on_an_edge", "narrow_start"}
SAMPLE = {family.__name__: number for number, (_, family) in enumerate(trial.FAMILIES) if family.__name__ not in SLOW}


@pytest.mark.parametrize("family", SAMPLE)
def test_a_hostile_problem_is_solved_and_right(family):
    found = trial.attempt(SAMPLE[family])
    assert (found.verdict, found.wrong) == ("solved", {})
    assert max(found.bars.values()) <= 3


def test_a_wrong_answer_breaks_the_claims(monkeypatch):
    case = trial.generate(SAMPLE["threshold"])
    moved = replace(case, outputs={name: 1.01 * each for name, each in case.outputs.items()})
    monkeypatch.setattr(trial, "generate", lambda number, seed: moved)
    found = trial.attempt(SAMPLE["threshold"])
    assert set(found.wrong) == set(case.outputs)
    assert [held for _, held, _, _ in trial.claims([found])] == [0, 1, 0]


def test_a_number_and_a_seed_fix_the_problem():
    assert trial.generate(7, 1).pde == trial.generate(7, 1).pde != trial.generate(7, 2).pde
