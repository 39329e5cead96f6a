"""BLAS threads, which slow the many small products down and speed the few large ones up.

Large products go through SciPy: NumPy has a BLAS of its own, whose threads would compete for the cores.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

from threadpoolctl import ThreadpoolController

_LARGE = 1e9
_restorers: list[Callable[[], AbstractContextManager[object]]] = [nullcontext]


@contextmanager
def one_thread() -> Iterator[None]:
    pools = ThreadpoolController().select(user_api="blas")
    _restorers.append(partial(pools.limit, limits=min((each["num_threads"] for each in pools.info()), default=1)))
    try:
        with pools.limit(limits=1):
            yield
    finally:
        _restorers.pop()


def threads_for(operations: float) -> AbstractContextManager[object]:
    """Within `one_thread`, give a large product the threads that there were outside."""
    return _restorers[-1]() if operations > _LARGE else nullcontext()
