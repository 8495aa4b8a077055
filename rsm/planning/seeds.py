"""Which runs share a seed, and what it is."""

import numpy as np

from rsm.space.coding import Setting
from rsm.space.design import even_parts

Batch = list[Setting]
"""Distinct settings that are run on one seed."""


def run_seed(study_seed: int, run: int) -> int:
    """A seed below 2³¹. Every step is a bijection on 31 bits, so no two runs of a study have the same."""
    mask = 2**31 - 1
    offset, key = np.random.SeedSequence(study_seed).generate_state(2).tolist()
    value = (run + offset) & mask
    for odd_multiplier in (0x2C1B3C6D, 0x297A2D39):
        value = ((value ^ value >> 15) * odd_multiplier ^ key) & mask
    return value ^ value >> 16


def batched(settings: list[Setting], least: int) -> list[Batch]:
    """In order. A setting that comes twice starts a new batch, since the same seed would only repeat its result."""
    size, batches = even_parts(len(settings), least)[0], list[Batch]()
    for setting in settings:
        if not batches or len(batches[-1]) == size or setting in batches[-1]:
            batches.append([])
        batches[-1].append(setting)
    return batches
