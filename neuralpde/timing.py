"""Where the time goes: the phases of a run, and the kinds of work within them."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

_running: ContextVar["Stopwatch | None"] = ContextVar("running", default=None)

# Work that must end goes on past a limit by this share of it and these seconds. The rest of the promised 20% and 3 s
# is for the piece of work under way, and for saving.
_GRACE_SHARE, _GRACE_SECONDS = 0.1, 1.0


class OutOfTime(Exception):
    """Raised by a piece of `work` in a strict phase, once the limit and its grace have passed."""


@dataclass
class Stopwatch:
    """The seconds since it was made, those of each named phase, and those of each kind of `work` done in a phase."""

    limit: float | None = None
    started: float = field(default_factory=time.perf_counter)
    phases: dict[str, float] = field(default_factory=dict)
    work: dict[str, float] = field(default_factory=dict)
    # The middle and the length of each piece of work that no other yet holds.
    _spans: list[tuple[float, float]] = field(default_factory=list, repr=False)
    _strict: bool = field(default=False, repr=False)

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.started

    @property
    def is_up(self) -> bool:
        return self.limit is not None and self.seconds >= self.limit

    @property
    def left(self) -> float:
        """The seconds until the limit."""
        return math.inf if self.limit is None else self.limit - self.seconds

    def require_time(self) -> None:
        if self._strict and self.limit is not None and self.left < -(_GRACE_SHARE * self.limit + _GRACE_SECONDS):
            raise OutOfTime

    @contextmanager
    def phase(self, name: str, strict: bool = False) -> Iterator[None]:
        """Time a phase. Within a `strict` one, work may raise `OutOfTime`."""
        before, token, self._strict = self.seconds, _running.set(self), strict
        try:
            yield
        finally:
            _running.reset(token)
            self._strict = False
            self._spans.clear()
            self.phases[name] = self.phases.get(name, 0.0) + self.seconds - before

    def count(self, kind: str, seconds: float) -> None:
        """Count work that ends now, less the work that was counted within it."""
        now, own = self.seconds, seconds
        while self._spans and self._spans[-1][0] > now - seconds:
            own -= self._spans.pop()[1]
        self._spans.append((now - seconds / 2, seconds))
        self.work[kind] = self.work.get(kind, 0.0) + own


def count_work(kind: str, seconds: float) -> None:
    if stopwatch := _running.get():
        stopwatch.count(kind, seconds)


@contextmanager
def work(kind: str) -> Iterator[None]:
    """Count a block, or each call of a decorated function, on the stopwatch whose phase is running."""
    if stopwatch := _running.get():
        stopwatch.require_time()
    started = time.perf_counter()
    yield
    count_work(kind, time.perf_counter() - started)
