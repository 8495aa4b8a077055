"""What short runs gain over full ones alone, at equal cost.

python benchmarks/fidelity.py [SEEDS]
"""

import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from problems import hartmann6
from tables import ARGUMENTS, publish

import rsm
import simulator

FIRST_SEED = 1000


class Case(NamedTuple):
    """``run`` takes the decisions, the fidelity and a seed. A run costs its fidelity; a study, ``full_runs``."""

    factors: dict
    fidelity: rsm.Fidelity
    full_runs: int
    run: Callable[[np.ndarray, float, int], float]
    regret: Callable[[np.ndarray], float]


PRICES = np.array([4.0, 9.0, 16.0, 25.0])  # of a unit of each station's rate


def line(rates: np.ndarray, until: float, seed: int) -> float:
    """Four stations in a row, which start empty, so a short run understates their queues."""
    names = [f"s{i}" for i in range(len(rates))]
    jobs = simulator.JobClass(
        arrival={"s0": 1.0},
        service=dict(zip(names, rates.tolist(), strict=True)),
        routing={here: {there: 1.0} for here, there in pairwise(names)},
    )
    network = simulator.Network.build(stations=dict.fromkeys(names, simulator.Station()), classes={"job": jobs})
    return PRICES @ rates + 2 * simulator.simulate(network, until=until, warmup=0, seed=seed).summary["response_time"]


def line_regret(rates: np.ndarray) -> float:
    """By Jackson's theorem, which the full length is long enough to follow."""
    return float(PRICES @ rates + 2 * np.sum(1 / (rates - 1)) - np.sum(PRICES + 2 * np.sqrt(2 * PRICES)))


def stock(levels: np.ndarray, days: int, seed: int) -> float:
    """The daily cost of two items under (s, s + q) rules. The shelves start full, which flatters a short run."""
    rng, total = np.random.default_rng(seed), 0.0
    for (reorder, extra), demand in zip(levels.reshape(2, 2), (8, 14), strict=True):
        held, arriving = reorder + extra, [0.0] * 3
        for sold in rng.poisson(demand, int(days)).tolist():
            held += arriving.pop(0) - sold
            position = held + sum(arriving)
            arriving.append(reorder + extra - position if position < reorder else 0.0)
            total += 0.3 * max(held, 0) + 4 * max(-held, 0) + 40 * (arriving[-1] > 0)
    return total / days


@cache
def stock_best() -> float:
    """The items are independent, so each is searched on a grid of its own."""
    best = np.array([25.0, 45.0, 45.0, 60.0])
    for step in (8, 4, 2, 1):
        for item in (0, 2):
            moves = [step * (i * np.eye(4)[item] + j * np.eye(4)[item + 1]) for i in (-1, 0, 1) for j in (-1, 0, 1)]
            best = min((best + move for move in moves), key=lambda levels: stock(levels, 40_000, 0))
    return stock(best, 200_000, 1)


def coarse_hartmann(x: np.ndarray, share: float, seed: int) -> float:
    """A solver on a coarse mesh: its error is smooth, and its noise does not depend on the mesh."""
    error = (1 - share) * (0.5 + 0.3 * np.sin(3 * x[0] + 2 * x[3]))
    return float(hartmann6(x[None])[0]) + error + np.random.default_rng(seed).normal(0, 0.05)


def bowl(x: np.ndarray, centre: float = 0.3) -> float:
    return float(np.sum((x - centre) ** 2 * [1, 2, 3]))


def elsewhere(x: np.ndarray, share: float, seed: int) -> float:
    """Short runs have their best settings at the other end."""
    return share * bowl(x) + (1 - share) * bowl(x, 0.8) + np.random.default_rng(seed).normal(0, 0.05 / share**0.5)


def unrelated(x: np.ndarray, share: float, seed: int) -> float:
    """Only a full run shows anything of the truth."""
    return (bowl(x) if share == 1 else 1 + np.sin(7 * x).prod()) + np.random.default_rng(seed).normal(0, 0.05)


def cube(count: int) -> dict:
    return {f"x{i}": (0, 1) for i in range(count)}


SHARE = rsm.Fidelity(0.05, 1)
CASES = {
    "A line of queues, by the simulator's `until`": Case(
        {f"rate{i}": (1.05, 3) for i in range(4)}, rsm.Fidelity(500, 20_000, log=True), 40, line, line_regret
    ),
    "Two stocks, by the days simulated": Case(
        {"s1": (0, 80), "q1": (5, 150), "s2": (0, 120), "q2": (5, 150)},
        rsm.Fidelity(50, 2000, log=True, integer=True),
        40,
        stock,
        lambda levels: stock(levels, 200_000, 1) - stock_best(),
    ),
    "Hartmann-6, by a solver's mesh": Case(
        cube(6), SHARE, 60, coarse_hartmann, lambda x: float(hartmann6(x[None])[0]) + 3.32237
    ),
    "Misleading: the best is elsewhere": Case(cube(3), SHARE, 50, elsewhere, bowl),
    "Misleading: short runs are unrelated": Case(cube(3), SHARE, 50, unrelated, bowl),
}


def outcome(name: str, seed: int, with_short: bool) -> tuple[float, bool, float]:
    """The regret, whether the gap held it, and the share of the limit on cost that was spent."""
    case = CASES[name]

    def simulate(length, seed, **x):
        return {"y": case.run(np.array(list(x.values())), length, seed), "work": length / case.fidelity.high}

    factors = case.factors | {"length": case.fidelity if with_short else case.fidelity.high}
    limit = {"run_cost": "work", "run_cost_limit": case.full_runs} if with_short else {"budget": case.full_runs}
    with tempfile.TemporaryDirectory() as folder:
        result = rsm.Study(simulate, factors, response="y", seed=seed, **limit).run(folder, workers=0, progress=False)
    regret = case.regret(np.array([result.optimum.x[factor] for factor in case.factors]))
    return regret, regret <= result.optimum.gap, float(result.runs["work"].sum()) / case.full_runs


def main(count: str = "20") -> None:
    seeds, rows = range(FIRST_SEED, FIRST_SEED + int(count)), []
    with ProcessPoolExecutor() as pool:
        for name in CASES:
            (regrets, held, spent), (alone, _, _) = (
                np.transpose(list(pool.map(outcome, [name] * len(seeds), seeds, [with_short] * len(seeds))))
                for with_short in (True, False)
            )
            ratios = f"{np.median(regrets) / np.median(alone):.2f}, {regrets.mean() / alone.mean():.2f}"
            rows.append([name, f"{np.median(regrets):.3g}", ratios, int(held.sum()), f"{spent.max():.1%}"])
    header = ["Problem", "Median regret", "Over full runs alone: medians, means", "Gap held", "Most of the limit spent"]
    publish("fidelity", header, rows, write=count == "20")


if __name__ == "__main__":
    main(*ARGUMENTS)
