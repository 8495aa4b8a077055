"""Orthogonal and nearly orthogonal designs: Latin hypercubes that fill a space, and simplexes about a point."""

import numpy as np
from scipy.spatial.distance import cdist, pdist, squareform

from rsm.checks import Array, check_count
from rsm.errors import InputError

MAX_POINTS = 3000
_CORRELATION = 0.025
_SMALLEST_DESIGN = 4  # learning a seed's offset takes one run's worth, which should be no more than a quarter


def orthogonal_lhs(n: int, d: int, *, seed: int = 0) -> Array:
    """A space-filling Latin hypercube with uncorrelated columns.

    Where ``n = 2**m + 1`` and ``d <= 2*m - 2`` every correlation is exactly 0 (Ye 1998). For other sizes a search
    brings the largest to 0.03 or less, given ``n >= 4*d`` and ``n >= 12``.

    Returns
    -------
    ndarray, shape (n, d)
        Each column holds the centres of the ``n`` equal cells of [0, 1].
    """
    n, d = check_count("the number of points n", n, 2), check_count("the number of factors d", d, 1)
    if max(n, d) > MAX_POINTS:
        raise InputError(f"a design of {n} by {d} is past the limit of {MAX_POINTS}; replicate fewer points instead")
    rng = np.random.default_rng(check_count("seed", seed, 0))
    if d == 1:
        levels = rng.permutation(n)[:, None] - (n - 1) / 2
    elif is_exact(n, d):
        levels = _maximin_ye(n.bit_length() - 1, d, rng)
    else:
        levels = _spread_out(_decorrelated(n, d, rng), rng)
    return (rng.permutation(levels) + n / 2) / n


def herded(points: Array, count: int) -> list[int]:
    """Positions of ``count`` of the points, each in turn the one that brings their distribution closest to that of all.

    The measure is the energy distance, whose minimisers are the support points of Mak and Joseph (2018).
    """
    to_all = np.concatenate([cdist(part, points).mean(1) for part in np.array_split(points, 16)])
    to_chosen, uses, chosen = np.zeros(len(points)), np.zeros(len(points)), list[int]()
    while len(chosen) < count:
        chosen.append(int(np.lexsort([to_all - to_chosen / (len(chosen) + 1), uses])[0]))
        distances = cdist(points[chosen[-1:]], points)[0]
        to_chosen, uses = to_chosen + distances, uses + (distances == 0)
    return chosen


def design_size(d: int) -> int:
    """The fewest runs that show a slope along every factor. More on one seed would mean fewer seeds to average over."""
    return max(_SMALLEST_DESIGN, d + 1)


def even_parts(runs: int, least: int) -> list[int]:
    """The sizes of as many nearly equal parts as can have ``least`` runs each, or of one part."""
    return [len(part) for part in np.array_split(np.arange(runs), max(1, runs // least))]


def is_exact(n: int, d: int) -> bool:
    """Whether Ye's construction exists at this size."""
    m = n.bit_length() - 1
    return n == 2**m + 1 and d <= 2 * m - 2


def _ye(order: np.ndarray, m: int) -> Array:
    """All ``2m - 2`` columns, centred on 0, from a permutation of 1..2^(m-1) (Dahlem 2010, eqs. 2.22-2.28).

    ``A_k`` reverses blocks of 2^k rows, which flips the low k bits of the row number; ``a_k`` is the sign of bit k.
    """
    rows = np.arange(len(order))
    flip = [2**k - 1 for k in range(m)]
    sign = [np.ones_like(rows)] + [2 * (rows >> k & 1) - 1 for k in range(m - 1)]
    columns = [sign[k] * order[rows ^ flip[k]] for k in range(m)]
    columns += [sign[1] * sign[j + 1] * order[rows ^ flip[j] ^ flip[m - 1]] for j in range(1, m - 1)]
    top = np.array(columns, dtype=float).T
    return np.vstack([top, np.zeros(2 * m - 2), -top])


def _crowding(squared_distances: Array) -> Array:
    """Terms of Morris and Mitchell's smooth stand-in for the smallest distance."""
    inverse = 1 / squared_distances
    return np.square(np.square(np.square(inverse)))


def _maximin_ye(m: int, d: int, rng: np.random.Generator) -> Array:
    """Search Ye's permutation, and the choice of columns, for the widest spacing."""
    half, best, least = 2 ** (m - 1), np.empty(0), np.inf
    steps = min(6 * half, 2 + 5_000_000 // 4**m)
    for _ in range(int(np.clip(600 // steps, 2, 12)) if m < 9 else 2):
        order, columns, score = rng.permutation(half) + 1, rng.permutation(2 * m - 2)[:d], np.inf
        for _ in range(steps):
            trial, pair = order.copy(), rng.integers(half, size=2)
            trial[pair] = trial[pair[::-1]]
            levels = _ye(trial, m)[:, columns]
            crowding = _crowding(pdist(levels, "sqeuclidean")).sum()
            if crowding < score:
                order, score = trial, crowding
            if crowding < least:
                best, least = levels, crowding
    return best


def _decorrelated(n: int, d: int, rng: np.random.Generator) -> Array:
    """Swap entries within columns, each time the swap that most lowers that column's squared correlations."""
    column = np.arange(n) - (n - 1) / 2
    best, least = np.empty(0), np.inf
    for _ in range(40 if n >= 4 * d else 2):
        levels = np.column_stack([rng.permutation(column) for _ in range(d)])
        for _ in range(200):
            moved = False
            for k in range(d):
                others = np.delete(levels, k, axis=1)
                products = levels[:, k] @ others
                if np.abs(products).max() <= _CORRELATION / 2 * (column @ column):
                    continue
                i, j = np.triu_indices(n, 1) if n <= 64 else rng.integers(n, size=(2, 2000))
                after = np.square(products - (levels[i, k] - levels[j, k])[:, None] * (others[i] - others[j])).sum(1)
                pick = after.argmin()
                if after[pick] < products @ products:
                    levels[[i[pick], j[pick]], k] = levels[[j[pick], i[pick]], k]
                    moved = True
            if not moved:
                break
        worst = np.abs(np.triu(levels.T @ levels, 1)).max() / (column @ column)
        if worst < least:
            best, least = levels, worst
        if least <= _CORRELATION:
            break
    return best


def _spread_out(levels: Array, rng: np.random.Generator) -> Array:
    """Move crowded points apart by swaps that keep the correlations within bounds."""
    n, d = levels.shape
    bound = max(_CORRELATION * (levels[:, 0] @ levels[:, 0]), np.abs(np.triu(levels.T @ levels, 1)).max())
    distances = squareform(pdist(levels, "sqeuclidean"))
    np.fill_diagonal(distances, np.inf)
    for _ in range(min(400, 30_000_000 // n**2)):
        crowding = _crowding(distances).sum(1)
        i, k = rng.choice(n, p=crowding / crowding.sum()), rng.integers(d)
        values, others = levels[:, k], np.delete(levels, k, axis=1)
        products = values @ others - (values[i] - values)[:, None] * (others[i] - others)
        partners = np.flatnonzero(np.abs(products).max(1) <= bound)
        shift = (values[partners, None] - values) ** 2 - (values[i] - values) ** 2
        shift[:, i] = shift[np.arange(len(partners)), partners] = 0
        first, second = distances[i] + shift, distances[partners] - shift
        gain = crowding[i] + crowding[partners] - _crowding(first).sum(1) - _crowding(second).sum(1)
        pick = gain.argmax()
        if gain[pick] > 0:
            j = partners[pick]
            levels[[i, j], k] = levels[[j, i], k]
            distances[i] = distances[:, i] = first[pick]
            distances[j] = distances[:, j] = second[pick]
    return levels
