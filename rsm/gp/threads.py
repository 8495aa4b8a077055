"""Results that do not depend on the number of cores."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks for one)
from threadpoolctl import ThreadpoolController

P = ParamSpec("P")
T = TypeVar("T")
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
