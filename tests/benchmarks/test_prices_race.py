import pytest

from benchmarks.dimension_targets import NUMBERS
from benchmarks.peers.with_monte_carlo import price


@pytest.mark.parametrize(
    ("name", "sizes", "widest"),
    [("max_call", {"points": 2**10}, 3e-3), ("american_20d", {"dates": 50, "pairs": 2**12, "batches": 2}, 3e-3)],
)
def test_the_usual_methods_give_the_known_prices(name, sizes, widest):
    (found, bar), (right, _) = price(name, 0, **sizes), NUMBERS[name]["price"]
    assert abs(found - right) < 2 * bar < 2 * widest * right
