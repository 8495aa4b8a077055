"""Choices, rules and trade-offs, beside Optuna and Ax at equal runs.

python benchmarks/questions.py compare [CASE...] [--peers] | clinic [--peers] | scenarios [SEEDS]
"""

import functools
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import moocore
import numpy as np
import question_peers
from question_cases import CASES, FRONTS, MIXED, TRIAGE_MINUTES, Case
from tables import ARGUMENTS, WITH_PEERS, publish, published

import rsm

SEEDS = range(1000, 1010)  # the defaults were chosen on lower ones
AX_SEEDS = SEEDS[:3]  # each of its studies takes minutes
BEYOND = 0.1  # of the true front's extent: where the hypervolume's reference point lies past its ends
PEER_KINDS = "TPE", "GP", "Ax"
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
    rows = []
    for name in names or MIXED | FRONTS:
        label = f"{name}, {CASES[name].budget}"
        losses = [loss(name, answer) for answer in over_seeds(functools.partial(ours, name), SEEDS)]
        own = np.array([np.median(losses), np.mean(losses)])
        if WITH_PEERS:  # a sampler counts with the better of its runs a trial
            every = {peer: [np.median(each), np.mean(each)] for peer, each in peers(name).items()}
            theirs = [np.min([every[peer] for peer in every if peer.startswith(kind)], axis=0) for kind in PEER_KINDS]
        else:
            theirs = [np.array(published("questions")[label][kind].split(", "), float) for kind in PEER_KINDS]
        rows.append([label, *("{:.2g}, {:.2g}".format(*each) for each in (own, *theirs, own / np.min(theirs, axis=0)))])
    publish("questions", ["Problem, runs", "rsm", *PEER_KINDS, "Over the best peer"], rows, write=not names)


def clinic() -> None:
    """How often the answer has the true best staffing, and the best triage with it. Ax needs too long for this one."""
    answers = {"rsm": over_seeds(functools.partial(ours, "clinic", common_seeds=True), SEEDS)}
    for peer in (peer for peer in question_peers.PEERS if WITH_PEERS and not peer.startswith("Ax")):
        answers[peer] = [question_peers.answer(peer, "clinic", seed) for seed in SEEDS]
    rows = {method: list(row.values()) for method, row in published("clinic").items() if not WITH_PEERS}
    for method, theirs in answers.items():
        regrets = np.array([loss("clinic", answer) for answer in theirs])
        staffed = sum(min(loss("clinic", [x | {"triage": rule}]) for rule in TRIAGE_MINUTES) == 0 for x, *_ in theirs)
        rows[method] = [method, staffed, np.sum(regrets == 0)]
    publish("clinic", ["Method", "Best staffing", "With the best triage too"], rows.values())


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


def scenarios(seeds: str = "100") -> None:
    """Ranking and selection: how often the best is picked, and whether `probability_best` comes true."""
    picked, equal, claims, truths = zip(
        *over_seeds(scenario_study, range(SEEDS[0], SEEDS[0] + int(seeds))), strict=True
    )
    claimed, true = np.concatenate(claims), np.concatenate(truths)
    band = np.digitize(claimed, [0.01, 0.1, 0.5, 0.9])
    bands = [f"{claimed[band == each].mean():.3f}: {true[band == each].mean():.3f}" for each in np.unique(band)]
    rows = [
        ["The best is picked", f"{np.mean(picked):.0%}"],
        ["The same, for equal shares of twice the runs", f"{np.mean(equal):.0%}"],
        ["Mean `probability_best`, and how often it came true, in five bands", "; ".join(bands)],
    ]
    publish("scenarios", ["Measure", "Result"], rows, write=seeds == "100")


if __name__ == "__main__":
    parts = {
        "clinic": clinic,
        "compare": compare,
        "scenarios": scenarios,
    }
    parts[ARGUMENTS[0]](*ARGUMENTS[1:])
