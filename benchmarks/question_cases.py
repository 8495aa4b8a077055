"""Problems with choices, rules and two objectives. Everything is minimised, and `truth` gives the true means."""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numba
import numpy as np
from scipy.optimize import differential_evolution


class Case(NamedTuple):
    """Whole-number bounds mean an integer factor, and a list an unordered choice.

    A peer that cannot state the rule in `where` has its settings put right by `repair`, at no cost.
    """

    simulate: Callable
    truth: Callable
    factors: dict
    budget: int
    best: Callable  # gives the least mean, or the true front
    objectives: tuple = ("y",)
    where: tuple = ()
    repair: Callable = dict


def with_noise(truth, **spreads):
    def simulate(seed, **x):
        rng = np.random.default_rng(seed)
        return {name: mean + rng.normal(0, spreads[name]) for name, mean in truth(**x).items()}

    return simulate


def least(truth, factors):
    """By a global search over the real factors at each combination of levels."""
    choices = {name: levels for name, levels in factors.items() if isinstance(levels, list)}
    real = {name: bounds for name, bounds in factors.items() if name not in choices}

    def at(levels):
        held = dict(zip(choices, levels, strict=True))
        return differential_evolution(
            lambda x: truth(**held, **dict(zip(real, x, strict=True)))["y"], list(real.values()), rng=0, popsize=8
        ).fun

    return min(map(at, itertools.product(*choices.values())))


# The clinic of real_cases.py, with a rule for who is seen next. Triage adds minutes to every consultation.

RATES = (8, 12, 4)
TRIAGE_MINUTES = {"fifo": 0, "urgent": 1, "short": 2}


@numba.njit(cache=True)
def total_wait(staff, arrivals, work, rank):
    free, seen, waited = np.zeros(staff), np.zeros(len(arrivals), np.bool_), 0.0
    for _ in range(len(arrivals)):
        doctor = free.argmin()
        start = max(free[doctor], arrivals[seen.argmin()])
        patient = np.where(seen | (arrivals > start), np.inf, rank).argmin()
        seen[patient], free[doctor] = True, start + work[patient]
        waited += start - arrivals[patient]
    return waited


def shift_wait(staff, rate, triage, rng):
    count = rng.poisson(8 * rate)
    arrivals, work, routine = np.sort(rng.uniform(0, 480, count)), rng.exponential(30, count), rng.random(count) > 0.2
    rank = {"fifo": np.zeros(count), "urgent": 1.0 * routine, "short": work}[triage]
    return total_wait(staff, arrivals, work + TRIAGE_MINUTES[triage], rank) / (8 * sum(RATES))


def clinic(day, evening, night, triage, seed):
    shifts = zip((day, evening, night), RATES, np.random.default_rng(seed).spawn(3), strict=True)
    return {"y": sum(shift_wait(staff, rate, triage, rng) for staff, rate, rng in shifts)}


@functools.cache
def mean_shift_wait(staff, rate, triage):
    return np.mean([shift_wait(staff, rate, triage, np.random.default_rng(k)) for k in range(3000)])


def clinic_mean(day, evening, night, triage):
    return {"y": sum(map(mean_shift_wait, (day, evening, night), RATES, [triage] * 3))}


def best_clinic():
    staffings = (staff for staff in itertools.product(range(2, 13), repeat=3) if sum(staff) == 16)
    return min(clinic_mean(*staff, triage)["y"] for staff in staffings for triage in TRIAGE_MINUTES)


def within_cap(x):
    x = dict(x)
    for shift in itertools.cycle(("day", "evening", "night")):
        if x["day"] + x["evening"] + x["night"] <= 16:
            return x
        x[shift] = max(x[shift] - 1, 2)


# An (s, S) inventory with backlogs. A supplier has a lead time in days, a cost for an order, and one for an item.

SUPPLIERS = {"local": (1, 40, 1.25), "rail": (4, 25, 1.0), "ship": (9, 90, 0.6), "air": (1, 120, 1.0)}
DAYS, WARM_UP = 200, 20


@numba.njit(cache=True)
def daily_cost(s, S, lead, per_order, per_item, demands):
    total = 0.0
    for demand in demands:
        stock, position, due = float(S), float(S), np.zeros(DAYS + lead + 1)
        for day in range(DAYS):
            stock, position = stock + due[day] - demand[day], position - demand[day]
            cost = 0.12 * max(stock, 0) + 2.5 * max(-stock, 0) + per_item * demand[day]
            if position <= s:
                due[day + lead + 1] += S - position
                cost, position = cost + per_order, float(S)
            total += cost * (day >= WARM_UP)
    return total / len(demands) / (DAYS - WARM_UP)


@functools.lru_cache(1)
def demands(seed, runs):
    return np.random.default_rng(seed).gamma(2, 5, (runs, DAYS))


def inventory(s, S, supplier, seed, runs=1):
    return {"y": daily_cost(s, S, *SUPPLIERS[supplier], demands(seed, runs))}


def inventory_mean(**x):
    return inventory(**x, seed=0, runs=2000)


def best_inventory():
    def at(supplier):
        return differential_evolution(
            lambda x: inventory_mean(s=min(x), S=max(x), supplier=supplier)["y"],
            [(0, 200), (10, 300)],
            integrality=[True, True],
            rng=0,
            popsize=8,
            tol=1e-4,
            polish=False,
        ).fun

    return min(map(at, SUPPLIERS))


def in_order(x):
    low, high = sorted((x["s"], x["S"]))
    return x | {"s": low, "S": max(high, low + 1)}


# Test functions. Branin's has five variants in two families; two of Hartmann's six factors are unordered labels.

VARIANTS = {
    "a": (0, 0, 1, 6),
    "b": (0.5, 0.45, 0.6, 3),
    "c": (0.05, 0, 1.1, 0),
    "d": (0.5, 0.4, 0.5, 5),
    "e": (0, 0.1, 1, 10),
}


def branin(a, b):
    x, y = 15 * a - 5, 15 * b
    return (y - 5.1 * x**2 / (4 * np.pi**2) + 5 * x / np.pi - 6) ** 2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x) + 10


def variants(a, b, variant):
    across, up, scale, offset = VARIANTS[variant]
    return {"y": offset + scale * branin(abs(a - across), abs(b - up))}


HARTMANN_A = np.array(
    [[10, 3, 17, 3.5, 1.7, 8], [0.05, 10, 17, 0.1, 8, 14], [3, 3.5, 1.7, 10, 17, 8], [17, 8, 0.05, 10, 0.1, 14]]
)
HARTMANN_P = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)
LABELS = {"p": 0.6, "q": 0.2, "r": 0.85, "s": 0.4}


def hartmann(first, second, a, b, c, d):
    x = np.array([LABELS[first], a, LABELS[second], b, c, d])
    return {"y": -np.array([1, 1.2, 3, 3.2]) @ np.exp(-(HARTMANN_A * (x - HARTMANN_P) ** 2).sum(1))}


# Two objectives.


def branin_currin(a, b):
    ratio = (2300 * a**3 + 1900 * a**2 + 2092 * a + 60) / (100 * a**3 + 500 * a**2 + 4 * a + 20)
    return {"f": branin(a, b), "g": (1 - np.exp(-0.5 / np.maximum(b, 1e-9))) * ratio}


def dtlz2(a, b, c, d):
    """Its front is a quarter circle, which is concave: no weighted sum finds any point but the ends."""
    radius = 1 + (b - 0.5) ** 2 + (c - 0.3) ** 2 + (d - 0.7) ** 2
    return {"f": radius * np.cos(a * np.pi / 2), "g": radius * np.sin(a * np.pi / 2)}


ARRIVALS, PRICES = np.array([1.0, 0.6, 0.3]), np.array([1.0, 2.0, 4.0])


def desks_mean(a, b, c):
    """The cost of three M/M/1 desks' speeds, and a customer's time at them."""
    speeds = np.stack(np.broadcast_arrays(a, b, c), axis=-1)
    return {"f": speeds @ PRICES, "g": (1 / (speeds - ARRIVALS)) @ ARRIVALS / ARRIVALS.sum()}


def desks(a, b, c, seed):
    """300 customers at each desk, the first of whom meets the steady state."""
    rng, stays = np.random.default_rng(seed), []
    for rate, speed in zip(ARRIVALS, (a, b, c), strict=True):
        arrived, work = rng.exponential(1 / rate, 300).cumsum(), rng.exponential(1 / speed, 300)
        work[0] *= speed / (speed - rate)
        total = work.cumsum()
        stays.append(np.mean(total + np.maximum.accumulate(arrived - total + work) - arrived))
    return {"f": desks_mean(a, b, c)["f"], "g": ARRIVALS @ stays / ARRIVALS.sum()}


def on_grid(truth, *lines):
    return np.column_stack([values.ravel() for values in truth(*np.meshgrid(*lines)).values()])


UNIT, LINE = (0.0, 1.0), np.linspace(0, 1, 1001)
VARIANT_FACTORS = {"a": UNIT, "b": UNIT, "variant": list(VARIANTS)}
HARTMANN_FACTORS = {"first": list(LABELS), "second": list(LABELS), **dict.fromkeys("abcd", UNIT)}
DESK_FACTORS = {"a": (1.3, 4.0), "b": (0.8, 3.0), "c": (0.4, 2.0)}

CLINIC = Case(
    clinic,
    clinic_mean,
    {"day": (2, 12), "evening": (2, 12), "night": (2, 12), "triage": list(TRIAGE_MINUTES)},
    200,
    best_clinic,
    where=("day + evening + night <= 16",),
    repair=within_cap,
)
MIXED = {
    "inventory": Case(
        inventory,
        inventory_mean,
        {"s": (0, 200), "S": (10, 300), "supplier": list(SUPPLIERS)},
        160,
        best_inventory,
        where=("s - S <= -1",),
        repair=in_order,
    ),
    "variants": Case(
        with_noise(variants, y=2), variants, VARIANT_FACTORS, 160, lambda: least(variants, VARIANT_FACTORS)
    ),
    "hartmann": Case(
        with_noise(hartmann, y=0.1), hartmann, HARTMANN_FACTORS, 200, lambda: least(hartmann, HARTMANN_FACTORS)
    ),
}
PAIR = ("f", "g")
FRONTS = {
    "branin_currin": Case(
        with_noise(branin_currin, f=2, g=0.3),
        branin_currin,
        {"a": UNIT, "b": UNIT},
        120,
        lambda: on_grid(branin_currin, LINE, LINE),
        PAIR,
    ),
    "dtlz2": Case(
        with_noise(dtlz2, f=0.05, g=0.05),
        dtlz2,
        dict.fromkeys("abcd", UNIT),
        160,
        lambda: on_grid(dtlz2, LINE, [0.5], [0.3], [0.7]),
        PAIR,
    ),
    "desks": Case(
        desks,
        desks_mean,
        DESK_FACTORS,
        120,
        lambda: on_grid(desks_mean, *(np.linspace(*bounds, 120) for bounds in DESK_FACTORS.values())),
        PAIR,
    ),
}
CASES = {"clinic": CLINIC} | MIXED | FRONTS
