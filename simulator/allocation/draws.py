"""Random draws that the three kinds of system share."""

import numpy as np

from simulator._random import check_seed

WORLD, EVENTS, CHOICES = range(3)  # separate streams, so that agents cannot change the world or its failures


def world_generator(seed: int) -> np.random.Generator:
    """Make the generator of what a system leaves open."""
    return np.random.default_rng(np.random.SeedSequence(check_seed(seed), spawn_key=(WORLD,)))


def abilities(generator: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Draw qualities or resources: N(0.5, 0.2²), clipped to [0.01, 1]."""
    return generator.normal(0.5, 0.2, shape).clip(0.01, 1)


def subsets(generator: np.random.Generator, count: int, size: int, population: int) -> np.ndarray:
    """Draw `count` rows of `size` different numbers below `population`, in random order."""
    return np.array([generator.choice(population, size, replace=False) for _ in range(count)])
