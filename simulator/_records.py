"""Record arrays, which keep what compiled code reads together next to each other in memory."""

import numpy as np

NONE = 0  # entry 0 of a pool is never handed out, so an unsigned 0 ends a list


def record(**fields: str) -> np.dtype:
    """Make an aligned record type from field names and type codes."""
    return np.dtype(list(fields.items()), align=True)


def grow_pool(pool: np.ndarray, size: int) -> np.ndarray:
    """Lengthen a pool to `size`, chaining the new entries through their `next` field from the old length on."""
    grown = np.zeros(size, pool.dtype)
    grown[: len(pool)] = pool
    grown["next"][len(pool) : -1] = np.arange(len(pool) + 1, size)
    return grown
