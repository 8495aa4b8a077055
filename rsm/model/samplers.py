"""Markov chains on a log density that is roughly standard normal.

A sampler is a generator of blocks of draws, each (chain, draw, coordinate), after its own warm-up.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from rsm.checks import Array

Density = Callable[[Array], float]

CHAINS = 4
_JUMPS = 3  # independence steps for each Gibbs update
_FREEDOM = 8  # of the proposal, whose tails must be heavier than the posterior's
_FIRST_STEP, _ACCEPTANCE = 2.4, 0.44  # the best for one coordinate of a normal (Gelman, Roberts and Gilks 1996)
_SETTLING = 3  # draws that a chain takes to forget its start
_DRAWS_FOR_MEAN, _DRAWS_FOR_COORDINATE = 20, 15  # at which the warm-up counts as much as Laplace's approximation


class _Proposal:
    """A multivariate t."""

    def __init__(self, centre: Array, covariance: Array) -> None:
        self.centre, self.root = centre, np.linalg.cholesky(covariance)
        self._whiten = np.linalg.solve(self.root, np.eye(len(centre)))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        normal = rng.standard_normal((count, len(self.centre)))
        return self.centre + normal / np.sqrt(rng.chisquare(_FREEDOM, (count, 1)) / _FREEDOM) @ self.root.T

    def density(self, points: Array) -> Array:
        distance = np.square((points - self.centre) @ self._whiten.T).sum(-1)
        return -(_FREEDOM + len(self.centre)) / 2 * np.log1p(distance / _FREEDOM)


class _Chain:
    """Each draw updates the next coordinate by a random walk, then tries a few independent proposals."""

    def __init__(self, density: Density, start: Array, rng: np.random.Generator) -> None:
        self.density, self.point, self.height, self.rng, self.turn = density, start, density(start), rng, 0

    def run(self, count: int, steps: Array, proposal: _Proposal, adapt: bool) -> Array:
        jumps = proposal.draw(count * _JUMPS, self.rng)
        offered = proposal.density(jumps).tolist()
        thresholds = (-self.rng.standard_exponential((count, _JUMPS + 1))).tolist()
        draws = np.empty((count, len(steps)))
        for draw, stride in enumerate(self.rng.standard_normal(count)):
            sweep, axis = divmod(self.turn, len(steps))
            self.turn += 1
            trial = self.point.copy()
            trial[axis] += steps[axis] * stride
            height = self.density(trial)
            accepted = thresholds[draw][_JUMPS] <= height - self.height
            if accepted:
                self.point, self.height = trial, height
            if adapt:
                steps[axis] *= math.exp((accepted - _ACCEPTANCE) / math.sqrt(4 + CHAINS * sweep))
            here = float(proposal.density(self.point))
            for jump in range(draw * _JUMPS, (draw + 1) * _JUMPS):
                height = self.density(jumps[jump])
                if thresholds[draw][jump % _JUMPS] <= height - self.height + here - offered[jump]:
                    self.point, self.height, here = jumps[jump], height, offered[jump]
            draws[draw] = self.point
        return draws


def gibbs(density: Density, size: int, block: int, rng: np.random.Generator) -> Iterator[Array]:
    """Adaptive Metropolis-within-Gibbs with independence steps. Steps and proposal adapt in the warm-up only."""
    steps, proposal = np.full(size, _FIRST_STEP), _Proposal(np.zeros(size), np.eye(size))
    chains = [_Chain(density, start, rng) for start in proposal.draw(CHAINS, rng)]
    length = max(8, block // 2)
    warm = np.vstack([chain.run(length, steps, proposal, adapt=True)[_SETTLING:] for chain in chains])
    trust = len(warm) / (len(warm) + _DRAWS_FOR_COORDINATE * size)
    covariance = np.atleast_2d(np.cov(warm.T))
    centre = warm.mean(0) * len(warm) / (len(warm) + _DRAWS_FOR_MEAN)
    proposal = _Proposal(centre, trust * covariance + (1 - trust) * np.eye(size))
    while True:
        yield np.array([chain.run(block, steps, proposal, adapt=False) for chain in chains])


def ensemble(density: Density, size: int, block: int, rng: np.random.Generator) -> Iterator[Array]:
    """emcee's differential-evolution move, each walker a chain. Its snooker move is biased, and is left out."""
    import emcee

    walkers = max(16, 2 * size + 2)
    sampler = emcee.EnsembleSampler(walkers, size, density, moves=emcee.moves.DEMove())
    random_state = np.random.RandomState(rng.integers(2**32)).get_state()
    state = emcee.State(rng.standard_normal((walkers, size)), random_state=random_state)
    state = sampler.run_mcmc(state, block, store=False)
    while True:
        sampler.reset()
        state = sampler.run_mcmc(state, block)
        yield sampler.get_chain().swapaxes(0, 1)


SAMPLERS = {"gibbs": gibbs, "emcee": ensemble}
