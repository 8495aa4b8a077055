"""Value nets: one hidden layer and a linear output, trained by gradient steps with momentum.

With inputs x and H hidden units, Q(x) = b + √(8/H) Σₕ vₕ σ(cₕ + Σᵢ wᵢₕ xᵢ), where σ(z) = z / (1 + |z|) is a sigmoid
that needs no exponential. The factor keeps the length of the gradient, and so the meaning of a learning rate, the
same for any H.

All nets are one array of shape (nets, blocks, FIRST_INPUT + inputs, 8). A block holds eight hidden units as vectors,
with the rows named below. It is in single precision, which halves the memory that a decision must fetch. The loops
leave out the first block and the first input, so that the usual net, which has no others, runs straight through.
"""

from typing import Any

import numpy as np

from simulator._jit import inline
from simulator._vectors import SIZE, load, magnitude, prefetch, store, total

OFFSET, OUTPUT, BIAS, FIRST_INPUT = range(4)  # b, spread over the first block's row; v; c; w
_CACHE_LINE = 64  # bytes


def new_weights(nets: int, inputs: int, hidden: int, level: float, generator: np.random.Generator) -> np.ndarray:
    """Make nets that start by giving `level` for any input. The units that fill the last block stay at 0."""
    blocks = -(-hidden // SIZE)
    drawn = np.zeros((nets, FIRST_INPUT + inputs, blocks * SIZE))
    drawn[:, :, :hidden] = generator.uniform(-1, 1, (nets, FIRST_INPUT + inputs, hidden))
    drawn[:, [OFFSET, OUTPUT]] = 0
    drawn[:, OFFSET, :SIZE] = level / SIZE
    weights = aligned_zeros((nets, blocks, FIRST_INPUT + inputs, SIZE))
    weights[:] = drawn.reshape(nets, FIRST_INPUT + inputs, blocks, SIZE).swapaxes(1, 2)
    return weights


def aligned_zeros(shape: tuple[int, ...]) -> np.ndarray:
    """Make a float32 array that starts a cache line, so that no vector lies across two."""
    size = 4 * int(np.prod(shape))
    room = np.zeros(size + _CACHE_LINE, np.uint8)
    return room[-room.ctypes.data % _CACHE_LINE :][:size].view(np.float32).reshape(shape)


@inline
def _activation(weights: np.ndarray, block: int, inputs: np.ndarray) -> Any:
    sums = load(weights, block + BIAS) + load(weights, block + FIRST_INPUT) * inputs[0]
    for signal in range(1, len(inputs)):
        sums = sums + load(weights, block + FIRST_INPUT + signal) * inputs[signal]
    return sums / (magnitude(sums) + 1.0)


@inline
def evaluate(weights: np.ndarray, net: int, inputs: np.ndarray, gain: float) -> float:
    """Return a net's Q(`inputs`). The `gain` is √(8/H)."""
    blocks, rows = weights.shape[1], weights.shape[2]
    first = net * blocks * rows
    sums = load(weights, first + OUTPUT) * _activation(weights, first, inputs)
    for number in range(1, blocks):
        block = first + number * rows
        sums = sums + load(weights, block + OUTPUT) * _activation(weights, block, inputs)
    return total(load(weights, first + OFFSET) + sums * gain)


@inline
def train(
    weights: np.ndarray, velocity: np.ndarray, net: int, inputs: np.ndarray, gain: float, step: float, momentum: float
) -> None:
    """Move a net's weights by `step` times the gradient of Q(`inputs`), plus `momentum` times their last move."""
    blocks, rows = weights.shape[1], weights.shape[2]
    first = net * blocks * rows
    _train_block(weights, velocity, first, inputs, step * gain, momentum)
    _move(weights, velocity, first + OFFSET, step / SIZE, momentum)
    for number in range(1, blocks):
        _train_block(weights, velocity, first + number * rows, inputs, step * gain, momentum)


@inline
def _train_block(
    weights: np.ndarray, velocity: np.ndarray, block: int, inputs: np.ndarray, step: float, momentum: float
) -> None:
    activation = _activation(weights, block, inputs)
    slope = 1.0 - magnitude(activation)
    inner = load(weights, block + OUTPUT) * slope * slope * step
    _move(weights, velocity, block + OUTPUT, activation * step, momentum)
    _move(weights, velocity, block + BIAS, inner, momentum)
    _move(weights, velocity, block + FIRST_INPUT, inner * inputs[0], momentum)
    for signal in range(1, len(inputs)):
        _move(weights, velocity, block + FIRST_INPUT + signal, inner * inputs[signal], momentum)


@inline
def fetch(weights: np.ndarray, net: int) -> None:
    """Start to bring a net's first block into the processor's cache."""
    first = net * weights.shape[1] * weights.shape[2] * SIZE
    prefetch(weights, first)
    prefetch(weights, first + 2 * SIZE)


@inline
def _move(weights: np.ndarray, velocity: np.ndarray, row: int, push: Any, momentum: float) -> None:
    move = load(velocity, row) * momentum + push
    store(velocity, row, move)
    store(weights, row, load(weights, row) + move)
