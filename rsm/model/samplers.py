"""Markov chains on a log density that is roughly standard normal.

A sampler is a generator of blocks of draws, each (chain, draw, coordinate), after its own warm-up.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from rsm.checks import Array
from rsm.gp.threads import in_parallel

Density = Callable[[Array], float]

CHAINS = 4
_FREEDOM = 8  # of the proposal, whose tails must be heavier than the posterior's
_FIRST_STEP, _ACCEPTANCE = 2.4, 0.44  # the best for one coordinate of a normal (Gelman, Roberts and Gilks 1996)
_WALKERS_PATIENCE = 8  # times as many draws, since each of emcee's makes one small move
_WARM_UP, _SETTLING = 10, 3  # the fewest draws of a chain's warm-up, and those that it takes to forget its start
_DRAWS_FOR_MEAN, _DRAWS_FOR_COORDINATE = 20, 30  # at which the warm-up counts as much as Laplace's approximation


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
    """Each draw updates the next coordinate by a random walk, then tries an independent proposal.

    Both are judged by the density's ratio to the proposal's. The walk must first pass under the proposal alone, which
    spares most of its evaluations and leaves the target as it is (delayed acceptance; Christen and Fox 2005).
    """

    def __init__(self, density: Density, start: Array, rng: np.random.Generator) -> None:
        self.density, self.point, self.height, self.rng, self.turn = density, start, density(start), rng, 0

    def _tries(self, trial: Array, offered: float, here: float) -> bool:
        """Move to a trial point if it passes, given the proposal's log density there and at the present point."""
        height = self.density(trial)
        if passes := -self.rng.standard_exponential() <= height - self.height + here - offered:
            self.point, self.height = trial, height
        return passes

    def run(self, count: int, steps: Array, proposal: _Proposal, adapt: bool) -> Array:
        jumps = proposal.draw(count, self.rng)
        offers, here = proposal.density(jumps).tolist(), float(proposal.density(self.point))
        draws = np.empty((count, len(steps)))
        for draw, stride in enumerate(self.rng.standard_normal(count)):
            # Metropolis within Gibbs
            sweep, axis = divmod(self.turn, len(steps))
            self.turn += 1
            trial = self.point.copy()
            trial[axis] += steps[axis] * stride
            offered = float(proposal.density(trial))
            accepted = -self.rng.standard_exponential() <= offered - here and self._tries(trial, offered, here)
            here = offered if accepted else here
            if adapt:
                steps[axis] *= math.exp((accepted - _ACCEPTANCE) / math.sqrt(4 + CHAINS * sweep))
            # An independence step
            if self._tries(jumps[draw], offers[draw], here):
                here = offers[draw]
            draws[draw] = self.point
        return draws


def _fitted(draws: Array) -> _Proposal:
    """Between the standard normal and some draws, (draws, coordinates), the nearer to those the more they are."""
    count, size = draws.shape
    trust = count / (count + _DRAWS_FOR_COORDINATE * size)
    covariance = trust * np.atleast_2d(np.cov(draws.T)) + (1 - trust) * np.eye(size)
    return _Proposal(draws.mean(0) * count / (count + _DRAWS_FOR_MEAN), covariance)


def gibbs(density: Density, size: int, block: int, rng: np.random.Generator, sites: int = 0) -> Iterator[Array]:
    """Adaptive Metropolis-within-Gibbs with independence steps.

    The steps adapt in the warm-up. The proposal follows all the draws so far, and so changes ever less, which keeps
    the chains ergodic (Roberts and Rosenthal 2007). A density of many ``sites`` is worth a thread for each chain.
    """
    steps, proposal = np.full(size, _FIRST_STEP), _Proposal(np.zeros(size), np.eye(size))
    chains = [_Chain(density, proposal.draw(1, own)[0], own) for own in rng.spawn(CHAINS)]
    length = max(_WARM_UP, block // 2)
    seen = np.vstack([chain.run(length, steps, proposal, adapt=True)[_SETTLING:] for chain in chains])
    while True:
        advance = partial(_Chain.run, count=block, steps=steps, proposal=_fitted(seen), adapt=False)
        draws = np.array(in_parallel(advance, chains, sites))
        seen = np.vstack([seen, *draws])
        yield draws


def ensemble(density: Density, size: int, block: int, rng: np.random.Generator, sites: int = 0) -> Iterator[Array]:
    """emcee's differential-evolution move, each walker a chain. Its snooker move is biased, and is left out."""
    import emcee

    walkers = max(16, 2 * size + 2)
    sampler = emcee.EnsembleSampler(walkers, size, density, moves=emcee.moves.DEMove())
    random_state = np.random.RandomState(rng.integers(2**32)).get_state()
    state = emcee.State(rng.standard_normal((walkers, size)), random_state=random_state)
    block *= _WALKERS_PATIENCE
    state = sampler.run_mcmc(state, block, store=False)
    while True:
        sampler.reset()
        state = sampler.run_mcmc(state, block)
        yield sampler.get_chain().swapaxes(0, 1)


SAMPLERS = {"gibbs": gibbs, "emcee": ensemble}
