"""Cases whose mean jumps by less than its range, so that no gap parts the runs. Each optimum lies at an edge."""

import numpy as np
from real_cases import CUBE, SQUARE, Case, bowl, plus_noise

DAYS, LEAD_TIME = 400, 5


def discount(a, b):
    """A better ledge begins at a slanted edge."""
    return bowl(a, b) - 0.2 * (a + 0.3 * b > 0.83)


def curved(a, b):
    """Neither the edge nor the surface is a polynomial."""
    return -0.3 * np.sin(2 * a + 0.3) + (1 + a) * (b - 0.45) ** 2 + 0.12 * (a * (b + 0.5) > 0.5)


def tenth_off(a, b):
    """The jump's height varies along its edge."""
    return (1 + np.exp(1.5 * bowl(a, b)) + b) * (0.9 if a > 0.6 else 1)


def surcharge(a, b, c, d):
    return (a - 0.8) ** 2 + (b - 0.7) ** 2 + 0.5 * abs(c - 0.4) ** 1.5 + 0.3 * (d - 0.5) ** 2 + 0.15 * (a + b > 1.1)


def staircase(a, b):
    """Each quarter of a takes one more vehicle."""
    return 0.03 / (a + 0.05) + 0.06 * max(np.ceil(4 * a), 0) + (b - 0.4) ** 2


def stock_costs(lot, reorder_at, seed, runs=1):
    """The daily cost of a stock that is ordered in lots, with 4% off from 220 units, above 95."""
    demand = np.random.default_rng(seed).poisson(10, (DAYS, runs))
    on_hand = position = np.full(runs, reorder_at + lot / 2)
    deliveries, keeping = np.zeros((DAYS + LEAD_TIME, runs)), 0
    for day in range(DAYS):
        on_hand = on_hand + deliveries[day] - demand[day]
        deliveries[day + LEAD_TIME] = lot * (position - demand[day] <= reorder_at)
        position = position - demand[day] + deliveries[day + LEAD_TIME]
        keeping += 0.05 * np.maximum(on_hand, 0) + np.maximum(-on_hand, 0)
    price = 30 / lot + (9.6 if lot >= 220 else 10)
    return keeping / DAYS + demand.mean(0) * price - 95


JUMPS = {
    "discount": Case(plus_noise(discount, 0.02), SQUARE, 100, discount, -0.08761, 0.02),
    "curved": Case(plus_noise(curved, 0.02), SQUARE, 100, curved, -0.29367, 0.02),
    "tenth_off": Case(plus_noise(tenth_off, 0.03), SQUARE, 100, tenth_off, 2.346, 0.03),
    "surcharge": Case(plus_noise(surcharge, 0.02), CUBE | {"d": (0.0, 1.0)}, 200, surcharge, 0.08, 0.02),
    "staircase": Case(plus_noise(staircase, 0.01), SQUARE, 100, staircase, 0.16, 0.01),
    "stock": Case(
        lambda seed, **x: {"y": stock_costs(**x, seed=seed)[0]},
        {"lot": (40.0, 400.0), "reorder_at": (10.0, 120.0)},
        100,
        lambda **x: stock_costs(**x, seed=1, runs=2000).mean(),
        7.692,
        1,
    ),
}
