"""How much work further digits are worth."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neuralpde.accuracy.verdict import MARGIN

# Work grows by about this power of ten for each further digit, by the number of axes.
_PRICES = {1: 0.1, 2: 0.17, 3: 0.35, 4: 0.55}
# Digits are this many times dearer with a kink that no element follows, and with a rough solution.
_KINK_PRICE, _ROUGH_PRICE = 4.0, 1.5


class Level(NamedTuple):
    """A finished solve: what it aimed at, its estimated error, and the work of both parts.

    It `is_rough` if it needed very short slabs or small elements, as after a jump or around a narrow source.
    """

    tolerance: float
    error: float
    work: float
    estimate_work: float
    is_rough: bool = False


@dataclass(frozen=True)
class Effort:
    """Chooses the tolerance of each solve. Work is in the units of `costs`, each about a second of one core."""

    first_tolerance: float = 1e-4
    first_in_one_variable: float = 1e-9
    """There a slab costs so little that a rough solve would save nothing."""
    last_tolerance: float = 1e-13
    patience: float = 4.0
    """A first march that is not half done after this work waits, while a coarse one covers the whole domain."""
    coarse_tolerance: float = 1e-2
    until_accepted: float = 100.0
    """The work of a solve while there is no answer within `accept`."""
    once_accepted: float = 10.0
    """All further work, once there is one. A solve that is needed anyway also adds the digits that this buys."""
    for_spare_digits: float = 40.0
    """A needed march that also aims at such digits is given up at this work, and repeated without them."""
    rough_share: float = 0.3
    """The share of `once_accepted` for a rough solution, whose digits cost the most and gain the least."""
    plenty: float = 1e-8
    """Below this error, each digit that an answer already has multiplies that work by `digit_discount`."""
    digit_discount: float = 0.5
    when_asked: float = 600.0
    """The work of a solve towards `stop.error`."""
    overrun: float = 1.5
    """A solve is given up at this many times its allowance."""
    least_digits: float = 2.0
    """An accepted answer is solved again only for this many more digits."""
    most_digits: tuple[float, float] = (5.0, 3.0)
    """In one solve: with up to two axes, and with more. The price of a digit is not known well enough for more."""
    price_trust: float = 0.75
    """The share of the price of the last digits that is expected of the next, if that is above the usual."""

    def spare_work(self, level: Level) -> float:
        """Return all the work that may follow an accepted answer."""
        discount = self.digit_discount ** max(np.log10(self.plenty / level.error), 0.0)
        return float(self.once_accepted * discount * (self.rough_share if level.is_rough else 1))

    def price(self, level: Level, before: Level | None, axes: int, has_kink: bool) -> float:
        """Return the power of ten by which a digit is expected to multiply the work."""
        usual = _PRICES[axes] * (_KINK_PRICE if has_kink else _ROUGH_PRICE if level.is_rough else 1)
        if before is None or before.tolerance <= level.tolerance or level.work < self.patience / 8:
            return usual
        paid = np.log(level.work / before.work) / np.log(before.tolerance / level.tolerance)
        return max(usual, self.price_trust * float(paid))

    def spare_digits(self, level: Level, price: float, allowance: float) -> float:
        """Return the digits that an allowance buys, if they are enough to be worth a solve."""
        affordable = _affordable(level, price, allowance)
        return affordable if affordable >= self.least_digits else 0.0

    def digits_towards(self, goal: float | None, level: Level, price: float, allowance: float) -> float:
        """Return the digits that an error needs to reach a goal, as far as at least one is affordable."""
        affordable = _affordable(level, price, allowance)
        # One more than the goal needs, as errors follow tolerances only roughly.
        wanted = 1 + max(np.log10(MARGIN * level.error / goal), 0.0) if goal else np.inf
        return float(min(affordable, wanted)) if affordable >= 1 else 0.0


def _affordable(level: Level, price: float, allowance: float) -> float:
    return float(np.log10(allowance / (level.work + level.estimate_work)) / price) if allowance > 0 else 0.0
