"""RT-ARP's view of the past: the time-summarised quality matrix (TSQM) and the impact transformation."""

import numpy as np

from simulator._jit import inline

SCALES, WIDTH = 3, 10


def new_trends(agents: int) -> np.ndarray:
    """Make empty matrices, shape (agents, SCALES, WIDTH + 1). Each row is a ring of values, followed by their mean."""
    return np.zeros((agents, SCALES, WIDTH + 1))


def action_impacts(neighbourhood: int, knowledge: int, agents: int) -> tuple[float, float]:
    """Estimate how much a LINK and an INFO action can change an agent's prospects (Creech, eq. C.5)."""
    linked = neighbourhood / knowledge
    return linked / 2 * (1 - linked), (1 - linked / 2) * (1 - knowledge / agents)


@inline
def add_reward(matrix: np.ndarray, count: int, reward: float) -> None:
    """Add a reward to a matrix that has had `count`. Every WIDTH values of a row add their mean to the next.

    A row that is still empty takes the mean of the row before it.
    """
    for row in range(SCALES):
        matrix[row, count % WIDTH] = reward
        total = 0.0
        for column in range(WIDTH):
            total += matrix[row, column]
        reward = matrix[row, WIDTH] = total / min(count + 1, WIDTH)
        if count < WIDTH:
            for later in range(row + 1, SCALES):
                matrix[later, WIDTH] = reward
        if (count + 1) % WIDTH:
            return
        count //= WIDTH


@inline
def _area(matrix: np.ndarray, limit: float) -> float:
    """Integrate from 0 to `limit` the line through the row means, newest first and clipped at 0 (eq. 9.22)."""
    area = 0.0
    for row in range(SCALES - 1):
        newer, older = max(matrix[row, WIDTH], 0.0), max(matrix[row + 1, WIDTH], 0.0)
        part = min(max(limit * (SCALES - 1) - row, 0.0), 1.0)
        area += part * (newer + part * (older - newer) / 2)
    return area / (SCALES - 1)


@inline
def transform(matrix: np.ndarray, impact: float) -> float:
    """Estimate the chance that an action of this impact pays: high if rewards used to be better (eq. 9.23)."""
    whole = _area(matrix, 1.0)
    return 1.0 - (_area(matrix, impact) / whole if whole > 0.0 else impact)
