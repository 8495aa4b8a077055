"""Value nets: one hidden layer and a linear output, trained by gradient steps with momentum.

With inputs x and H hidden units, Q(x) = b + √(8/H) Σₕ vₕ σ(cₕ + Σᵢ wᵢₕ xᵢ), where σ(z) = z / (1 + |z|) is a sigmoid
that needs no exponential. The factor keeps the length of the gradient, and so the meaning of a learning rate, the
same for any H. A net is one array of shape (FIRST_INPUT + inputs, H), with the rows named below.
"""

import math

import numpy as np

from simulator._jit import inline

OFFSET, OUTPUT, BIAS, FIRST_INPUT = range(4)  # b (first column only), v, c, w


def new_weights(nets: int, inputs: int, hidden: int, level: float, generator: np.random.Generator) -> np.ndarray:
    """Make nets, shape (nets, rows, hidden), that start by giving `level` for any input."""
    weights = generator.uniform(-1, 1, (nets, FIRST_INPUT + inputs, hidden))
    weights[:, [OFFSET, OUTPUT]] = 0
    weights[:, OFFSET, 0] = level
    return weights


@inline
def _activation(weights: np.ndarray, inputs: np.ndarray, unit: int) -> float:
    total = weights[BIAS, unit] + weights[FIRST_INPUT, unit] * inputs[0]
    for signal in range(1, len(inputs)):
        total += weights[FIRST_INPUT + signal, unit] * inputs[signal]
    return total / (1.0 + abs(total))


@inline
def evaluate(weights: np.ndarray, inputs: np.ndarray) -> float:
    """Return Q(`inputs`)."""
    total = 0.0
    for unit in range(weights.shape[1]):
        total += weights[OUTPUT, unit] * _activation(weights, inputs, unit)
    return weights[OFFSET, 0] + math.sqrt(8 / weights.shape[1]) * total


@inline
def train(weights: np.ndarray, velocity: np.ndarray, inputs: np.ndarray, step: float, momentum: float) -> None:
    """Move the weights by `step` times the gradient of Q(`inputs`), plus `momentum` times their last move."""
    _move(weights, velocity, OFFSET, 0, step, momentum)
    step *= math.sqrt(8 / weights.shape[1])
    for unit in range(weights.shape[1]):
        activation = _activation(weights, inputs, unit)
        inner = step * weights[OUTPUT, unit] * (1.0 - abs(activation)) ** 2
        _move(weights, velocity, OUTPUT, unit, step * activation, momentum)
        _move(weights, velocity, BIAS, unit, inner, momentum)
        for signal in range(len(inputs)):
            _move(weights, velocity, FIRST_INPUT + signal, unit, inner * inputs[signal], momentum)


@inline
def _move(weights: np.ndarray, velocity: np.ndarray, row: int, unit: int, push: float, momentum: float) -> None:
    velocity[row, unit] = move = push + momentum * velocity[row, unit]
    weights[row, unit] += move
