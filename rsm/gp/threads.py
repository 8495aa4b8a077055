"""Work on several cores, with results that do not depend on their number."""

import functools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

import numba
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks for one)
from threadpoolctl import ThreadpoolController

P = ParamSpec("P")
T = TypeVar("T")
U = TypeVar("U")
_FEWEST_SITES = 350  # with fewer, threads mostly wait for Python's lock, and are slower than one
_NAME = "rsm-fit"
_controller = functools.cache(ThreadpoolController)


def _interruption(error: BaseException | None) -> BaseException | None:
    """The Ctrl-C or exit behind an error, if any. numba makes a SystemError of one that strikes as it returns."""
    while isinstance(error, Exception):
        error = error.__cause__ or error.__context__
    return error


def one_thread(function: Callable[P, T]) -> Callable[P, T]:
    """Run with one BLAS thread: Cholesky's bits change with the thread count, and chains magnify that."""

    @functools.wraps(function)
    def limited(*args: P.args, **kwargs: P.kwargs) -> T:
        with _controller().limit(limits=1, user_api="blas"):
            try:
                return function(*args, **kwargs)
            except SystemError as error:
                raise _interruption(error) or error from None

    return limited


def in_parallel(function: Callable[[T], U], items: Sequence[T], sites: int) -> list[U]:
    """The function of each item, on threads if it works on enough ``sites``. The calls must share no random numbers.

    There is one for each core that this process may use, as numba counts them. Such a thread starts no further ones.
    """
    threads = min(len(items), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    if threads <= 1 or sites < _FEWEST_SITES or threading.current_thread().name.startswith(_NAME):
        return list(map(function, items))
    with ThreadPoolExecutor(threads, _NAME) as pool:
        return list(pool.map(function, items))
