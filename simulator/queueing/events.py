"""The pending events: a tournament tree over a fixed set of slots, each with at most one event.

Unlike a heap's, an update takes the same path whatever the times are, so it has no branches to mispredict, and any
event can be moved. Of events at the same instant, the lowest slot's comes first.

The tree has shape (2 · leaves, 2). Row 1 is the root, row k's children are 2k and 2k + 1, and each row holds the time
and the slot of the earliest event below it. Times are stored as their bits: those of positive floats sort as integers.
"""

import numpy as np

from simulator._jit import inline

_ONE = np.uint64(1)


def calendar_of(times: np.ndarray) -> np.ndarray:
    """Make a calendar with an event in each slot; infinity is none."""
    leaves = 1 << max(len(times) - 1, 0).bit_length()
    tree = np.zeros((2 * leaves, 2), np.int64)
    tree[leaves:, 0] = np.pad(times, (0, leaves - len(times)), constant_values=np.inf).view(np.int64)
    tree[leaves:, 1] = np.arange(leaves)
    while leaves := leaves // 2:
        left, right = tree[2 * leaves : 4 * leaves : 2], tree[2 * leaves + 1 : 4 * leaves : 2]
        tree[leaves : 2 * leaves] = np.where(right[:, :1] < left[:, :1], right, left)
    return tree


def times_in(tree: np.ndarray) -> np.ndarray:
    """Copy the time of each slot's event."""
    return tree[len(tree) // 2 :, 0].copy().view(np.float64)


def widened(tree: np.ndarray, slots: int) -> np.ndarray:
    """Copy a calendar into one with at least so many slots."""
    times = times_in(tree)
    return calendar_of(np.pad(times, (0, max(slots - len(times), 0)), constant_values=np.inf))


@inline
def earliest(tree: np.ndarray) -> tuple[float, int]:
    """Return the time and the slot of the next event; the time is infinite if there is none."""
    return np.int64(tree[1, 0]).view(np.float64), np.uint32(tree[1, 1])  # type: ignore[return-value]


@inline
def scheduled(tree: np.ndarray, slot: int) -> float:
    """Return the time of the event in `slot`."""
    return np.int64(tree[(len(tree) >> 1) + slot, 0]).view(np.float64)


@inline
def schedule(tree: np.ndarray, slot: int, time: float) -> None:
    """Set the time of the event in `slot`; infinity takes it away."""
    row = np.uint64((len(tree) >> 1) + slot)
    key, winner = np.float64(time).view(np.int64), np.int64(slot)
    tree[row, 0] = key
    while row > _ONE:
        rival_key, rival = tree[row ^ _ONE, 0], tree[row ^ _ONE, 1]
        beaten = (rival_key - np.int64(row & _ONE) - key) >> 63  # all ones if the rival comes first
        key ^= (key ^ rival_key) & beaten
        winner ^= (winner ^ rival) & beaten
        row >>= _ONE
        tree[row, 0], tree[row, 1] = key, winner
