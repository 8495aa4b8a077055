"""Walker's alias method: a draw from any discrete distribution with one random number and no search."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from simulator._jit import inline
from simulator._records import record

COLUMN = record(threshold="f8", outcome="i4", alias="i4")


def alias_columns(outcomes: Sequence[int], weights: Sequence[float]) -> list[tuple[float, int, int]]:
    """Make the COLUMN rows for drawing `outcomes` in proportion to `weights`; those of weight 0 are left out."""
    outcomes = [outcome for outcome, weight in zip(outcomes, weights, strict=True) if weight > 0]
    total = sum(weights)
    heights = [weight / total * len(outcomes) for weight in weights if weight > 0]
    aliases = list(outcomes)
    short = [column for column, height in enumerate(heights) if height < 1]
    tall = [column for column, height in enumerate(heights) if height >= 1]
    while short and tall:
        column, donor = short.pop(), tall[-1]
        aliases[column] = outcomes[donor]
        heights[donor] -= 1 - heights[column]
        if heights[donor] < 1:
            short.append(tall.pop())
    return list(zip(heights, outcomes, aliases, strict=True))


@inline
def draw(columns: Any, first: int, count: int, chance: float) -> int:
    """Turn a random number in [0, 1) into an outcome of the table in ``columns[first : first + count]``."""
    position = chance * count
    offset = np.uint32(position)
    column = columns[first + offset]
    return column.alias + (position - offset < column.threshold) * (column.outcome - column.alias)
