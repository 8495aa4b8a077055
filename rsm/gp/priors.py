"""Every prior of the model, as normal distributions.

Inputs are in units of the sites' extent along each factor, and outputs are standardised.
"""

import math
from typing import NamedTuple


class Normal(NamedTuple):
    """A mean and a standard deviation."""

    mean: float
    std: float


def log_length(d: int) -> Normal:
    """Half the diagonal, within a factor of 12: distances grow as √d (Hvarfner, Hellsten and Nardi 2024)."""
    return Normal(math.log(0.5 * math.sqrt(d)), 1.25)


LOG_VARIANCE = Normal(0, 2)
"""Of a process that carries the whole surface."""

LOG_VARIANCE_ABOUT_TREND = Normal(-3, 3)
"""Of a process about a weighed trend, which may leave it almost nothing to explain."""

LOG_ODDS_OF_SECOND_KERNEL = Normal(-4, 2)
"""Of the second term's share of the variance in a sum of kernels."""

LOG_ODDS_OF_TREND = 0, -1.5, 2
"""By degree. A process with long length scales makes a plane anyway, and leaves it more readily at the edges. But a
range that was drawn around an optimum often holds a bowl, and noisy runs show that too faintly to pay for its terms."""

GEOMETRY = {
    "slant": Normal(0, 2),  # how many length scales a factor's whole extent covers along the slanted coordinate
    "places": Normal(0, 1.5),  # of a level along its factor's learned coordinate, in length scales
    "bends": Normal(0, 2),  # the log of how many times shorter a length scale is at the top than at the bottom
    "tilts": Normal(0, 1),  # the log of how many times larger the standard deviation is at the top than at the bottom
}

ALIKE_LENGTH_STD = 0.4
"""Of log length scales where factors are many. Among so few runs, a process with short ones passes for the noise."""

ALIKE_CORRELATION = {"log_length_scales": 0.5, "bends": 0.6}
"""And the correlation between the factors then, so that what some show of their scale helps the others."""

LOG_ODDS_OF_STEPS, LOG_ODDS_OF_STEP = -1.0, -1.0
"""For having any jump, and for each one. So one surface in eight has a first, and one in four of those a second."""

STAIRS = 2, 12
"""The fewest and the most periods of a staircase across the sites, and evenly between on a log scale."""

STEP_STD = 1.0
"""Of a jump's height. One that is much higher than the sites' spread splits the runs into two groups."""

EDGE_BEND = 0.1
"""Times the cube of a normal number: a factor's square against its slope in a jump's edge. Most are nearly straight."""

HIDDEN_FACTORS, HIDDEN_SITES, HIDDEN_LENGTH = 5, 25, 0.5
"""Of the detail that a gap allows for beyond what the runs show. A pit or a small jump touches few sites, so no fit of
the whole surface rules it out while it is lower than one site's noise. That noise is its variance. Beyond so many
factors it grows with them, until it has doubled; beyond so many sites a factor, it falls as their root. The length is
in extents."""

LOG_UNMEASURED_NOISE = Normal(math.log(0.02), 2.5)
"""Of one run's variance where no replicate measures it: anything from almost none to all of the variation."""

LOG_ODDS_OF_SHARING = Normal(0, 3)
"""Of each part of the noise that a seed decides, against the part that it does not: from almost none to almost all."""

LOGIT_SMOOTHNESS = Normal(1, 1.5)
"""Of half the power of distance at which runs on one seed drift apart: 2 is smooth, and 1 a random walk."""

PROBITS = 1.5
"""To a unit of a latent probability, which no spread of the runs can standardise: ±1 spans 7% to 93%."""

LEVEL_STD = 1.5
"""Of the constant term of a latent probability. Under a flat prior, runs that all agree would drive it to infinity."""


def coefficient_std(d: int) -> float:
    """Of a weighed trend's terms, for factors coded to ±1: together the slopes can explain all of the variation."""
    return 2 / math.sqrt(d)


def log_detail(noise: float, d: int) -> list[Normal]:
    """Of a `Detail`'s variance and length: about that of a site's ``noise``, and a quarter of the diagonal."""
    return [Normal(math.log(noise), 1.5), Normal(math.log(0.25 * math.sqrt(d)), 1.0)]
