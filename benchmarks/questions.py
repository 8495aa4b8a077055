"""Choices, rules and trade-offs, beside Optuna and Ax at equal runs.

python benchmarks/questions.py clinic | mixed [CASE...] | fronts [CASE...] | scenarios [SEEDS]
"""

import functools
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import moocore
import numpy as np
import question_peers
from question_cases import CASES, FRONTS, MIXED, TRIAGE_MINUTES, Case

import rsm

SEEDS = range(1000, 1010)  # the defaults were chosen on lower ones
AX_SEEDS = SEEDS[:3]  # each of its studies takes minutes
BEYOND = 0.1  # of the true front's extent: where the hypervolume's reference point lies past its ends
SCENARIOS, SCENARIO_RUNS = 20, 300


def study(case: Case, seed: int, **options: Any) -> rsm.Result:
    factors = {
        name: rsm.Choice(values)
        if isinstance(values, list)
        else rsm.Factor(*values, integer=isinstance(values[0], int))
        for name, values in case.factors.items()
    }
    response = dict.fromkeys(case.objectives, "minimize")
    made = rsm.Study(
        case.simulate, factors, where=case.where, response=response, budget=case.budget, seed=seed, **options
    )
    with tempfile.TemporaryDirectory() as folder:
        return made.run(folder, workers=0, progress=False)


def ours(name: str, seed: int, **options: Any) -> question_peers.Answer:
    return study(CASES[name], seed, **options).pareto()[list(CASES[name].factors)].to_dataframe().to_dict("records")


def over_seeds(function: Callable[[int], Any], seeds: range) -> list[Any]:
    with ProcessPoolExecutor() as pool:
        return list(pool.map(function, seeds))


@functools.cache
def best(name: str) -> Any:
    found = CASES[name].best()
    return moocore.filter_dominated(found) if name in FRONTS else found


def loss(name: str, answer: question_peers.Answer) -> float:
    """The regret; or the share of the true front's hypervolume that the settings' true means miss."""
    means = np.array([list(CASES[name].truth(**x).values()) for x in answer])
    if name not in FRONTS:
        return means[0, 0] - best(name)
    reference = best(name).max(0) + BEYOND * np.ptp(best(name), axis=0)
    return 1 - moocore.hypervolume(means, reference) / moocore.hypervolume(best(name), reference)


def peers(name: str) -> dict[str, np.ndarray]:
    seeds = {peer: AX_SEEDS if peer.startswith("Ax") else SEEDS for peer in question_peers.PEERS}
    return {
        peer: np.array([loss(name, question_peers.answer(peer, name, seed)) for seed in theirs])
        for peer, theirs in seeds.items()
    }


def compare(*names: str) -> None:
    """Medians and means over the seeds, and rsm's as a multiple of the best peer's."""
    for name in names:
        answers = over_seeds(functools.partial(ours, name), SEEDS)
        losses = {"rsm": [loss(name, answer) for answer in answers]} | peers(name)
        for average in (np.median, np.mean):
            own, *others = figures = list(map(average, losses.values()))
            listed = ", ".join(f"{method} {figure:.3g}" for method, figure in zip(losses, figures, strict=True))
            print(f"{name}, {average.__name__}: {listed}; ratio {own / min(others):.2f}", flush=True)


def clinic() -> None:
    """How often the answer has the true best staffing, and the best triage with it. Ax needs too long for this one."""
    answers = {"rsm": over_seeds(functools.partial(ours, "clinic", common_seeds=True), SEEDS)}
    for peer in (peer for peer in question_peers.PEERS if not peer.startswith("Ax")):
        answers[peer] = [question_peers.answer(peer, "clinic", seed) for seed in SEEDS]
    for method, theirs in answers.items():
        regrets = np.array([loss("clinic", answer) for answer in theirs])
        staffed = sum(min(loss("clinic", [x | {"triage": rule}]) for rule in TRIAGE_MINUTES) == 0 for x, *_ in theirs)
        print(f"{method}: staffing {staffed}, with triage {np.sum(regrets == 0)}; mean regret {np.mean(regrets):.2g}")


def scenario_truth(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each seed has its own means, and a spread of one run for each that is one to three times theirs."""
    rng = np.random.default_rng([seed, 1])
    return 10 + rng.standard_normal(SCENARIOS), rng.uniform(1, 3, SCENARIOS)


def scenario_study(seed: int) -> tuple[bool, float, np.ndarray, np.ndarray]:
    """Whether the best was picked; the chance of that with twice the runs shared equally; and claims beside truth."""
    means, spreads = scenario_truth(seed)

    def simulate(scenario: int, seed: int) -> float:
        return np.random.default_rng(seed).normal(means[scenario], spreads[scenario])

    made = rsm.Study(simulate, {"scenario": rsm.Choice(range(SCENARIOS))}, budget=SCENARIO_RUNS, seed=seed)
    with tempfile.TemporaryDirectory() as folder:
        result = made.run(folder, workers=0, progress=False)
    errors = spreads / np.sqrt(2 * SCENARIO_RUNS / SCENARIOS)
    equal = np.mean(np.random.default_rng(0).normal(means, errors, (20_000, SCENARIOS)).argmin(1) == means.argmin())
    ranking = result.ranking()
    is_best = ranking["scenario"].values == means.argmin()
    return result.optimum.x["scenario"] == means.argmin(), equal, ranking["probability_best"].values, is_best


def scenarios(seeds: str = "200") -> None:
    """Ranking and selection: how often the best is picked, and whether `probability_best` comes true."""
    picked, equal, claims, truths = zip(
        *over_seeds(scenario_study, range(SEEDS[0], SEEDS[0] + int(seeds))), strict=True
    )
    print(f"picked the best {np.mean(picked):.1%}; equal allocation with twice the runs {np.mean(equal):.1%}")
    claimed, true = np.concatenate(claims), np.concatenate(truths)
    band = np.digitize(claimed, [0.01, 0.1, 0.5, 0.9])
    for rows in (band == each for each in np.unique(band)):
        print(f"{rows.sum():5} claims of {claimed[rows].mean():.3f} on average came true in {true[rows].mean():.3f}")


if __name__ == "__main__":
    parts = {
        "clinic": clinic,
        "mixed": lambda *names: compare(*names or MIXED),
        "fronts": lambda *names: compare(*names or FRONTS),
        "scenarios": scenarios,
    }
    parts[sys.argv[1]](*sys.argv[2:])
