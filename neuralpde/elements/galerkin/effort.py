"""Work, counted and not timed, so that a budget gives the same answer on every machine."""

from dataclasses import dataclass

# What one core does in a second: operations in matrix products, numbers read from memory, and calls of NumPy.
_OPERATIONS, _NUMBERS, _CALLS = 4e10, 1.5e9, 3e5


@dataclass
class Effort:
    """`seconds` is roughly what the work so far takes on one core."""

    seconds: float = 0.0

    def add(self, operations: float = 0.0, numbers: float = 0.0, calls: float = 0.0) -> None:
        self.seconds += operations / _OPERATIONS + numbers / _NUMBERS + calls / _CALLS
