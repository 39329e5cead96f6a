"""Keep Python's garbage collector off what imports make: searching it for cycles is a third of a short run."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected(for_good: bool = False) -> Iterator[None]:
    """Pause the collector. With `for_good`, which only a command may ask, it never searches what exists by the end."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if for_good:
            gc.freeze()
        if was_enabled:
            gc.enable()
