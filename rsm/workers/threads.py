"""How many threads a simulation's libraries may use. Every core has a run already, so the default is one."""

import os

_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
)


def chosen() -> dict[str, str]:
    """The limits that are set here. OpenMP's is the others' default, as the libraries have it."""
    general = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return {name: limit for name in _VARIABLES if (limit := os.environ.get(name) or general)}


def environment(drivers: dict[str, str]) -> dict[str, str]:
    """For a child process. The driver's limits come first, since dask sets its workers' to 1."""
    return dict(os.environ) | dict.fromkeys(_VARIABLES, "1") | chosen() | drivers
