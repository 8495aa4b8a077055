"""Random numbers for compiled code: xoshiro256++ (Blackman and Vigna 2021) over a state that the caller passes.

Nothing is global, so simulations in different threads cannot disturb one another.
"""

import math

import numpy as np

from simulator._jit import jit


def check_seed(seed: int) -> int:
    """Return `seed` as a built-in int, or refuse it."""
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise ValueError(f"seed must be a whole number of 0 or more, got {seed!r}; pass one such as seed=0")
    return int(seed)


def new_state(seed: int, stream: int = 0) -> np.ndarray:
    """Make a generator's state, shape (4,). Different streams of one seed are independent."""
    return np.random.SeedSequence(check_seed(seed), spawn_key=(stream,)).generate_state(4, np.uint64)


@jit
def keyed_bits(key: np.uint64, position: int) -> np.uint64:
    """Return the 64 bits at `position` in the stream of `key`, by SplitMix64 (Steele, Lea and Flood 2014)."""
    key += np.uint64(position + 1) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))


@jit
def keyed_uniform(key: np.uint64, position: int) -> float:
    """Return the number in (0, 1) at `position` in the stream of `key`."""
    return (float(np.int64(keyed_bits(key, position) >> np.uint64(12))) + 0.5) * 2.0**-52


@jit
def restart(state: np.ndarray, key: np.uint64) -> None:
    """Fill a state from a key."""
    for position in range(4):
        state[position] = keyed_bits(key, position)


@jit
def bits(state: np.ndarray) -> np.uint64:
    """Draw 64 random bits."""
    first, second, third, fourth = state[0], state[1], state[2] ^ state[0], state[3] ^ state[1]
    total = first + state[3]
    state[0] = first ^ fourth
    state[1] = second ^ third
    state[2] = third ^ (second << np.uint64(17))
    state[3] = (fourth << np.uint64(45)) | (fourth >> np.uint64(19))
    return ((total << np.uint64(23)) | (total >> np.uint64(41))) + first


@jit
def uniform(state: np.ndarray) -> float:
    """Draw from [0, 1)."""
    return float(np.int64(bits(state) >> np.uint64(11))) * 2.0**-53


@jit
def integer(state: np.ndarray, count: int) -> int:
    """Draw from 0 … count − 1."""
    return int(uniform(state) * count)


@jit
def exponential(state: np.ndarray) -> float:
    """Draw from the exponential distribution with mean 1."""
    return -math.log(1.0 - uniform(state))


@jit
def normal(state: np.ndarray) -> float:
    """Draw from the standard normal distribution (Box and Muller)."""
    return math.sqrt(2.0 * exponential(state)) * math.cos(2.0 * math.pi * uniform(state))


@jit
def gamma(state: np.ndarray, shape: float) -> float:
    """Draw from the gamma distribution with scale 1 (Marsaglia and Tsang 2000)."""
    factor = 1.0
    if shape < 1.0:
        factor = math.exp(-exponential(state) / shape)
        shape += 1.0
    centre = shape - 1.0 / 3.0
    while True:
        deviate = normal(state)
        root = 1.0 + deviate / math.sqrt(9.0 * centre)
        cube = root * root * root
        if cube > 0.0 and -exponential(state) < 0.5 * deviate * deviate + centre * (1.0 - cube + math.log(cube)):
            return factor * centre * cube
