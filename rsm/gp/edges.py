"""Where a step in the surface lies: the prior of its edge, and draws from its posterior."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp, ndtr, softmax

from rsm.checks import Array
from rsm.gp import loops, priors
from rsm.gp.frame import Frame

EDGE_DRAWS = 64
"""Of each edge. A setting that is on the good side of them all has about one chance in so many of being beyond it."""

_NEVER = 1e9  # the period of a single jump
_IMPOSSIBLE = -1e6  # a log likelihood where no edge fits between the sites
_FIRST_LOOK = 256  # directions from the prior
_KEPT_SHARE = 0.6  # the effective share of the draws that each step of the tempering leaves
_MOVES, _MOST_STAGES = 6, 30  # Metropolis moves at each temperature, and temperatures
_MOVED = 0.5  # the share of a direction's numbers that one move changes
_SHORTEST_MOVE = 0.003  # in prior standard deviations; moves range from this to 1 on a log scale
_FEWEST_BESIDE = 3  # sites on each side. Fewer would pass any odd value off as a step
_NARROWEST = 1e-6  # of the sites' extent: sites that rounding alone tells apart have no room for an edge between them


def _linear_and_square(offsets: Array) -> Array:
    return np.hstack([2 * offsets, 4 * offsets**2])


class Steps(NamedTuple):
    """Jumps in a surface. For factors u coded to ±1, a step rises wherever Σ wᵢuᵢ + vᵢuᵢ² is c plus a multiple of p.

    A single jump has a period p too long for a second to occur.

    Attributes
    ----------
    edges
        Posterior draws of (w, v, c, p): (draws, steps, 2d + 2). The first is the one that fits the sites best.
    log_odds
        For each step, what turns the evidence at that first draw into that over all edges, with its prior odds.
    chosen
        The draw that a process uses.
    """

    edges: Array
    log_odds: Array
    chosen: int = 0

    @property
    def repeats(self) -> np.ndarray:
        """Whether each step is a staircase."""
        return self.edges[0, :, -1] < _NEVER

    def basis(self, offsets: Array) -> Array:
        """A trend's term for each step, which is ±½ on each side of c: (m, steps), from `Frame.offsets`."""
        edges = self.edges[self.chosen]
        return np.floor((_linear_and_square(offsets) @ edges[:, :-2].T - edges[:, -2]) / edges[:, -1]) + 0.5


class _Jump:
    """The likelihood of one edge's direction, with its position summed over. Each is 2d + 1 standard normal numbers."""

    def __init__(self, frame: Frame, x: Array, precision: Array, weights: Array) -> None:
        self._features, self._varied = _linear_and_square(frame.offsets(x)), np.ptp(frame.offsets(x), axis=0) > 0
        self._precision, self._weights = np.ascontiguousarray(precision), weights

    def direction(self, normals: Array) -> tuple[Array, Array]:
        """(w, v) and p. The last number sets the smaller weights to 0, since most edges involve few factors."""
        raw, bends = np.split(normals[:, :-1], 2, axis=1)
        size = np.abs(raw) * self._varied
        slopes = np.sign(raw) * np.maximum(size / size.max(1, keepdims=True) - ndtr(normals[:, -1:]), 0)
        return np.hstack([slopes, slopes * priors.EDGE_BEND * bends**3]), np.full((len(normals), 1), _NEVER)

    def cuts(self, normals: Array) -> tuple[Array, Array, Array]:
        """The values of c that meet a site, in order; and between neighbours, the log prior and the log likelihood."""
        coefficients, period = self.direction(normals)
        positions = coefficients @ self._features.T
        first = positions.min(1, keepdims=True)
        levels, phases = np.divmod(positions - first, period)
        order = phases.argsort(1)
        phases = np.take_along_axis(phases, order, 1)
        shares = np.diff(phases) / np.minimum(np.ptp(positions, axis=1, keepdims=True), period)
        shares[:, : _FEWEST_BESIDE - 1] = shares[:, 1 - _FEWEST_BESIDE :] = 0
        log_shares = np.log(shares, out=np.full(shares.shape, -np.inf), where=shares > _NARROWEST)
        gains = loops.step_gains(self._precision, self._weights, levels + 0.5, order, 1 / priors.STEP_STD)
        return first + phases, log_shares, gains

    def __call__(self, normals: Array) -> Array:
        _, log_shares, gains = self.cuts(normals)
        return np.logaddexp.reduce(log_shares + gains, axis=1, initial=_IMPOSSIBLE)


class _Staircase(_Jump):
    """Equal jumps at equal distances along one factor, as where each load needs one more vehicle."""

    def direction(self, normals: Array) -> tuple[Array, Array]:
        """The largest of the first d numbers picks the factor, and the last one the period."""
        d, (fewest, most) = len(self._varied), priors.STAIRS
        factor = np.where(self._varied, normals[:, :d], -np.inf).argmax(1)
        return np.eye(2 * d)[factor], 2 / (fewest * (most / fewest) ** ndtr(normals[:, -1:]))


def draw_edges(frame: Frame, x: Array, precision: Array, weights: Array, repeats: bool) -> tuple[Array, float]:
    """`Steps.edges` and ``log_odds`` for one more step in a process with this Q and Qz at its sites.

    Sequential Monte Carlo (Del Moral, Doucet and Jasra 2006) tempers the directions from prior to posterior, and
    gives the evidence on the way. Its moves keep the prior invariant (Cotter et al. 2013).
    """
    rng, directions = np.random.default_rng(0), (_Staircase if repeats else _Jump)(frame, x, precision, weights)
    normals = rng.standard_normal((_FIRST_LOOK, 2 * x.shape[1] + 1))
    likelihood, temperature, evidence = directions(normals), 0.0, 0.0
    for _ in range(_MOST_STAGES):
        rise = _rise(likelihood, 1 - temperature)
        temperature += rise
        evidence += logsumexp(rise * likelihood) - np.log(len(likelihood))
        kept = rng.choice(len(normals), EDGE_DRAWS, p=softmax(rise * likelihood))
        normals, likelihood = normals[kept], likelihood[kept]
        for _ in range(_MOVES):
            reach = _SHORTEST_MOVE ** rng.random((EDGE_DRAWS, 1)) * (rng.random(normals.shape) < _MOVED)
            moved = np.sqrt(1 - reach**2) * normals + reach * rng.standard_normal(normals.shape)
            moved_likelihood = directions(moved)
            accepted = rng.exponential(size=EDGE_DRAWS) > temperature * (likelihood - moved_likelihood)
            normals[accepted], likelihood[accepted] = moved[accepted], moved_likelihood[accepted]
        if temperature >= 1:
            break
    positions, log_shares, gains = directions.cuts(normals)
    rows, cut = np.arange(EDGE_DRAWS), (log_shares + gains + rng.gumbel(size=gains.shape)).argmax(1)
    (coefficients, period), best = directions.direction(normals), gains[rows, cut].argmax()
    edges = np.column_stack([coefficients, rng.uniform(positions[rows, cut], positions[rows, cut + 1]), period])
    return np.roll(edges, -best, axis=0), float(evidence - gains[best, cut[best]] + priors.LOG_ODDS_OF_STEP)


def _rise(likelihood: Array, most: float) -> float:
    """In the temperature, as far as leaves enough draws with any weight."""

    def spare(rise: float) -> float:
        weights = np.exp(rise * (likelihood - likelihood.max()))
        return float(weights.sum() ** 2 / (weights @ weights) - _KEPT_SHARE * EDGE_DRAWS)

    return most if spare(most) >= 0 else float(brentq(spare, 0, most, rtol=0.05))
