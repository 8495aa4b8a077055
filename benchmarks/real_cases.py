"""Small simulations whose output behaves as real output does: cliffs, penalties, 0/1 outcomes, skew, rare disasters.

Each case minimises the mean of "y". `truth` is that mean. A regret is truth(answer) - best, and `enough` is the regret
that a user would accept.
"""

import heapq
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import problems
from scipy.special import ndtr

SQUARE = {"a": (0.0, 1.0), "b": (0.0, 1.0)}


class Case(NamedTuple):
    simulate: Callable
    factors: dict  # whole-number bounds mean an integer factor
    budget: int
    truth: Callable
    best: float
    enough: float
    constraints: dict | None = None
    feasible: Callable = lambda **x: True


def bowl(a, b):
    return (a - 0.3) ** 2 + (b - 0.6) ** 2


def plus_noise(mean, sd):
    return lambda seed, **x: {"y": mean(**x) + np.random.default_rng(seed).normal(0, sd)}


def penalty(size):
    """An invalid corner is marked by a large number, as many optimisers' manuals advise."""

    def mean(a, b):
        return size if a + b > 1.5 else bowl(a, b)

    return Case(plus_noise(mean, 0.01), SQUARE, 60, mean, 0, 0.005)


def cliff_mean(a, b):
    """A region 1,000 times the rest, and good values on both sides of 0."""
    return bowl(a, b) - 0.1 if a < 0.7 else 1000 * (1 + a)


def edge_mean(a, b):
    """The optimum lies at the very edge of the penalised region."""
    return 1e6 if a + b > 1.2 else (a - 0.9) ** 2 + (b - 0.7) ** 2


def line_losses(price, first, second, seed, runs=1):
    """Minus the profit of two stations in series over 300 jobs. A low price overloads them."""
    rng, rate = np.random.default_rng(seed), 3 * np.exp(-price / 10)
    done = arrived = rng.exponential(1 / rate, (runs, 300)).cumsum(1)
    for speed in (first, second):
        work = rng.exponential(1 / speed, (runs, 300))
        total = work.cumsum(1)
        done = total + np.maximum.accumulate(done - total + work, axis=1)
    return rate * (0.6 * (done - arrived).mean(1) - price) + 1.5 * first + 2.5 * second


def shift_waits(staff, rate, rng):
    """The total wait and the patients of one 8-hour shift."""
    count = rng.poisson(8 * rate)
    free, waited = [0.0] * staff, 0.0
    for arrival, work in zip(np.sort(rng.uniform(0, 480, count)), rng.exponential(30, count), strict=True):
        start = max(arrival, free[0])
        heapq.heapreplace(free, start + work)
        waited += start - arrival
    return waited


RATES = (8, 12, 4)


def clinic(day, evening, night, seed):
    streams = np.random.default_rng(seed).spawn(3)
    waited = sum(map(shift_waits, (day, evening, night), RATES, streams))
    return {"y": waited / (8 * sum(RATES)), "staff": day + evening + night}


@cache
def mean_shift_wait(staff, rate):
    return np.mean([shift_waits(staff, rate, np.random.default_rng(k)) for k in range(3000)]) / (8 * sum(RATES))


def clinic_mean(day, evening, night):
    return sum(map(mean_shift_wait, (day, evening, night), RATES))


def weekly_cases(beta, gamma, seed, runs=1):
    rng, cases = np.random.default_rng(seed), np.zeros((runs, 10))
    healthy, ill = np.full(runs, 4980), np.full(runs, 20)
    for day in range(70):
        new = rng.binomial(healthy, 1 - np.exp(-beta * ill / 5000))
        healthy, ill = healthy - new, ill + new - rng.binomial(ill, 1 - np.exp(-gamma))
        cases[:, day // 7] += new
    return cases


OBSERVED = weekly_cases(0.3, 0.1, 7)[0]


def misfit(beta, gamma, seed, runs=1):
    return ((weekly_cases(beta, gamma, seed, runs) - OBSERVED) ** 2).sum(1)


def breach(a, b):
    return ndtr((20 - a - 1.5 * b) / 3)


def plant_cost(a, b):
    return a + b + 0.05 * (a * a + b * b)


def miss(a, b):
    return 1 - 0.9 * np.exp(-3 * bowl(a, b))


def disaster(a, b):
    """Its chance grows as a falls. A method that follows medians or ranks goes to a = 0."""
    return 0.3 * np.exp(-5 * a)


def chance(seed):
    return np.random.default_rng(seed).random()


CASES = {
    "penalty": penalty(1e3),
    "penalty_huge": penalty(1e10),
    "cliff": Case(plus_noise(cliff_mean, 0.05), SQUARE, 100, cliff_mean, -0.1, 0.01),
    "edge": Case(plus_noise(edge_mean, 0.01), SQUARE, 100, edge_mean, 0.08, 0.03),
    "line": Case(
        lambda seed, **x: {"y": line_losses(**x, seed=seed)[0]},
        {"price": (0.0, 40.0), "first": (0.1, 4.0), "second": (0.1, 4.0)},
        200,
        lambda **x: line_losses(**x, seed=1, runs=2000).mean(),
        -3.911,
        0.2,
    ),
    "clinic": Case(
        clinic,
        {"day": (2, 12), "evening": (2, 12), "night": (2, 12)},
        200,
        clinic_mean,
        7.072,
        0.5,
        {"staff": (None, 16)},
        lambda **x: sum(x.values()) <= 16,
    ),
    "epidemic": Case(
        lambda seed, **x: {"y": misfit(**x, seed=seed)[0]},
        {"beta": (0.1, 0.8), "gamma": (0.03, 0.4)},
        100,
        lambda **x: misfit(**x, seed=1, runs=3000).mean(),
        82_450,
        20_000,
    ),
    "chance_constraint": Case(
        lambda a, b, seed: {"y": plant_cost(a, b), "breach": float(chance(seed) < breach(a, b))},
        {"a": (0.0, 20.0), "b": (0.0, 20.0)},
        200,
        plant_cost,
        28.361,
        5,
        {"breach": (None, 0.05)},
        lambda a, b: breach(a, b) <= 0.05,
    ),
    "success": Case(lambda a, b, seed: {"y": float(chance(seed) < miss(a, b))}, SQUARE, 200, miss, 0.1, 0.04),
    "rare": Case(
        lambda a, b, seed: {"y": bowl(a, b) + 5 * (chance(seed) < 0.04)},
        SQUARE,
        200,
        lambda a, b: bowl(a, b) + 0.2,
        0.2,
        0.05,
    ),
    "risky": Case(
        lambda a, b, seed: {"y": a + (b - 0.6) ** 2 + 10 * (chance(seed) < disaster(a, b))},
        SQUARE,
        400,
        lambda a, b: a + (b - 0.6) ** 2 + 10 * disaster(a, b),
        0.7416,
        0.15,
    ),
    "skewed": Case(
        lambda a, b, seed: {"y": (1 + 8 * bowl(a, b)) * np.random.default_rng(seed).lognormal(-0.5, 1)},
        SQUARE,
        200,
        lambda a, b: 1 + 8 * bowl(a, b),
        1,
        0.15,
    ),
}


def offset_bowl(a, b, c):
    return (a - 0.7) ** 2 + 2 * (b - 0.25) ** 2 + 0.5 * (c - 0.5) ** 2


def pocket(a, b):
    """Valid only inside a disc, which is a third of the range."""
    return 1e8 if (a - 0.55) ** 2 + (b - 0.5) ** 2 > 0.11 else (a - 0.4) ** 2 + (b - 0.65) ** 2


def soft_penalty(a, b, c):
    """A penalty that grows from 0 with the violation."""
    return offset_bowl(a, b, c) + 1e5 * max(0, a + c - 1.45)


def lost_profit(a, b):
    """Minus a profit, which is 0 where the plant trips. The best setting is at the edge."""
    return 0.0 if a > 0.7 + 0.1 * b else -100 - 20 * a + 30 * (b - 0.4) ** 2


def defects(a, b):
    return 0.5 * np.exp(4 * bowl(a, b))


def outage(a, b):
    return 0.25 * np.exp(-6 * b)


def mean_wait(speed, seed, runs=1):
    """Of 200 jobs at one server, from empty, with arrivals at rate 1."""
    rng = np.random.default_rng(seed)
    walk = (rng.exponential(1 / speed, (runs, 200)) - rng.exponential(1, (runs, 200))).cumsum(1)
    return (walk - np.minimum(np.minimum.accumulate(walk, axis=1), 0)).mean(1)


def delay(a, b):
    return 8 * np.exp(-2 * a - b)


CUBE = SQUARE | {"c": (0.0, 1.0)}

OTHERS = {
    "pocket": Case(plus_noise(pocket, 0.01), SQUARE, 100, pocket, 0, 0.005),
    "soft_penalty": Case(plus_noise(soft_penalty, 0.02), CUBE, 120, soft_penalty, 0, 0.01),
    "trip": Case(plus_noise(lost_profit, 0.5), SQUARE, 100, lost_profit, -114.833, 1),
    "counts": Case(
        lambda a, b, seed: {"y": np.random.default_rng(seed).poisson(defects(a, b))}, SQUARE, 200, defects, 0.5, 0.1
    ),
    "outage": Case(
        lambda a, b, seed: {
            "y": (a - 0.4) ** 2
            + b
            + np.random.default_rng([seed, 1]).normal(0, 0.05)
            + np.random.default_rng([seed, 2]).uniform(8, 16) * (chance(seed) < outage(a, b))
        },
        SQUARE,
        400,
        lambda a, b: (a - 0.4) ** 2 + b + 12 * outage(a, b),
        0.6484,
        0.15,
    ),
    "server": Case(
        lambda speed, seed: {"y": mean_wait(speed, seed)[0] + 2 * speed},
        {"speed": (0.2, 5.0)},
        100,
        lambda speed: mean_wait(speed, 1, 4000).mean() + 2 * speed,
        4.19,
        0.1,
    ),
    "skewed_constraint": Case(
        lambda a, b, seed: {"y": a + b * b, "delay": delay(a, b) * np.random.default_rng(seed).lognormal(-0.5, 1)},
        SQUARE,
        200,
        lambda a, b: a + b * b,
        0.6312,
        0.2,
        {"delay": (None, 2)},
        lambda a, b: delay(a, b) <= 2,
    ),
}
"""More of the same kinds, to check that the defaults were not fitted to `CASES`."""


def lifted(a, b):
    return 1 + 8 * bowl(a, b)


def likely(a, b):
    return 0.05 + 0.6 * bowl(a, b)


def log_normal(sigma, seed):
    """With a mean of 1."""
    return np.random.default_rng(seed).lognormal(-(sigma**2) / 2, sigma)


def branin(a, b):
    return problems.branin(np.array([[a, b]])).item()


def noisy_branin(a, b, seed):
    return {"y": problems.noisy("branin", np.array([[a, b]]), 1, np.random.default_rng(seed)).item()}


SMOOTH = {"branin": Case(noisy_branin, SQUARE, 200, branin, problems.PROBLEMS["branin"].minimum, 0.1)}

CALIBRATION = {
    "log-normal": Case(lambda a, b, seed: {"y": lifted(a, b) * log_normal(1.5, seed)}, SQUARE, 100, lifted, 1, 1),
    "0/1": Case(lambda a, b, seed: {"y": float(chance(seed) < likely(a, b))}, SQUARE, 100, likely, 0.05, 1),
    "normal": Case(plus_noise(lifted, 0.5), SQUARE, 100, lifted, 1, 1),
}
"""Ten fresh runs each, for the confirmed interval."""

CONSTRAINED = {"chance_constraint": CASES["chance_constraint"], "skewed_constraint": OTHERS["skewed_constraint"]}
