import pytest

from neuralpde import timing


def test_work_within_other_work_counts_once(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(timing.time, "perf_counter", lambda: now[0])
    stopwatch = timing.Stopwatch(started=0.0)
    with stopwatch.phase("solve"):
        for _ in range(2):
            with timing.work("jacobian"):
                now[0] += 3
                timing.count_work("compiling", 2)
                with timing.work("gram"):
                    now[0] += 4
    timing.count_work("compiling", 100)
    assert stopwatch.phases == {"solve": 14}
    assert stopwatch.work == pytest.approx({"jacobian": 2, "compiling": 4, "gram": 8})
