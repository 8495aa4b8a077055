"""Default studies of output as simulations really return it: how good the answer is, and whether it is honest.

python benchmarks/real_output.py answers [SEEDS] [others | jumps | CASE...] [--peers]
python benchmarks/real_output.py intervals [SEEDS] | constraints [SEEDS] | unshared [SEEDS]
"""

import functools
import tempfile
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
from jump_cases import JUMPS
from real_cases import CALIBRATION, CASES, CONSTRAINED, OTHERS, SMOOTH, Case
from scipy import stats
from tables import ARGUMENTS, WITH_PEERS, publish, published

import rsm

FIRST_SEED = 1000  # the defaults were chosen on lower ones
ROUNDING = 1e-3  # of `enough`: the cases state their best value to about this
EVERY_CASE = CASES | OTHERS | SMOOTH | CALIBRATION | CONSTRAINED | JUMPS
SETS = {"others": OTHERS, "jumps": JUMPS}


def study(case: Case, seed: int, **options: Any) -> rsm.Result:
    factors = {name: rsm.Factor(low, high, integer=isinstance(low, int)) for name, (low, high) in case.factors.items()}
    options |= {"response": "y", "constraints": case.constraints, "budget": case.budget, "seed": seed}
    made = rsm.Study(case.simulate, factors, **options)
    with tempfile.TemporaryDirectory() as folder:
        return made.run(folder, workers=0, progress=False)


def regret(case: Case, x: dict[str, float]) -> float:
    """In units of `enough`; infinite where a constraint is broken."""
    return (case.truth(**x) - case.best) / case.enough if case.feasible(**x) else np.inf


def holds(interval: Iterable[float], mean: float) -> bool:
    (lower, upper), rounding = interval, 1e-9 * abs(mean)
    return lower - rounding <= mean <= upper + rounding


def over_seeds(function: Callable[[str, int], Any], name: str, seeds: str) -> np.ndarray:
    """What ``function`` gives, with a column for each seed. Studies run on all cores."""
    with ProcessPoolExecutor() as pool:
        return np.transpose(
            list(pool.map(functools.partial(function, name), range(FIRST_SEED, FIRST_SEED + int(seeds))))
        )


def tpe_answer(case: Case, seed: int, replicates: int) -> dict[str, float]:
    """The best trial of Optuna's TPE, among those that met the constraints if any did."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.filterwarnings("ignore", "`constraints_func`")  # its successor is not in Optuna 4
    rng, excesses, trials = np.random.default_rng(seed), {}, []

    def objective(trial: optuna.Trial) -> float:
        suggest = {int: trial.suggest_int, float: trial.suggest_float}
        x = {name: suggest[type(low)](name, low, high) for name, (low, high) in case.factors.items()}
        runs = [case.simulate(**x, seed=int(rng.integers(2**31))) for _ in range(replicates)]
        mean = {name: float(np.mean([run[name] for run in runs])) for name in runs[0]}
        excesses[trial.number] = [mean[name] - high for name, (_, high) in (case.constraints or {}).items()]
        trials.append((max([0, *excesses[trial.number]]), mean["y"], x))
        return mean["y"]

    constraints = (lambda trial: excesses[trial.number]) if case.constraints else None
    sampler = optuna.samplers.TPESampler(seed=seed, constraints_func=constraints)
    optuna.create_study(sampler=sampler).optimize(objective, n_trials=case.budget // replicates)
    return min(trials, key=lambda trial: trial[:2])[2]


def answer(name: str, seed: int) -> tuple[float, ...]:
    case = EVERY_CASE[name]
    best = study(case, seed).optimum
    peers = (regret(case, tpe_answer(case, seed, replicates)) for replicates in (1, 4) if WITH_PEERS)
    return regret(case, best.x), holds(best.interval, case.truth(**best.x)), best.gap / case.enough, *peers


def answers(seeds: str = "20", *names: str) -> None:
    """How many answers are good enough, beside Optuna's TPE at the better of 1 and 4 runs a trial."""
    table = {(): "real output", ("jumps",): "jumps"}.get(names) if seeds == "20" else None
    page, rows, counts, all_gaps = published(table) if table else {}, [], [], []
    for name in SETS.get(names[0], names) if names else CASES | SMOOTH:
        regrets, held, gaps, *peers = over_seeds(answer, name, seeds)
        tpe = max(np.sum(peer <= 1) for peer in peers) if peers else float(page.get(name, {}).get("Optuna TPE", "nan"))
        counts.append([np.sum(regrets <= 1), tpe, held.sum(), np.sum(regrets <= gaps + ROUNDING)])
        rows.append([name, *map("{:.0f}".format, counts[-1]), f"{np.median(gaps):.2g}"])
        all_gaps.append(gaps)
    rows.append(["All", *map("{:.0%}".format, np.mean(counts, axis=0) / int(seeds)), f"{np.median(all_gaps):.2g}"])
    header = ["Case", "Good enough", "Optuna TPE", "Interval held", "Regret within `gap`", "Median `gap` over enough"]
    publish(table or "", header, rows, write=bool(table))


def interval(name: str, seed: int) -> tuple[bool, bool, float, float]:
    case = EVERY_CASE[name]
    result = study(case, seed)
    best = result.optimum
    fresh, mean = result.runs["y"].values[-max(best.runs, 2) :], case.truth(**best.x)
    half = stats.t.ppf(0.975, len(fresh) - 1) * stats.sem(fresh)
    return holds(best.interval, mean), abs(fresh.mean() - mean) <= half, np.ptp(best.interval), 2 * half


def intervals(seeds: str = "100") -> None:
    """How often the confirmed interval holds the true mean, beside Student's interval of the same fresh runs."""
    rows = []
    for name in CALIBRATION:
        held, students_held, width, students_width = over_seeds(interval, name, seeds)
        rows.append(
            [name, f"{held.sum():.0f}", f"{students_held.sum():.0f}", f"{width.sum() / students_width.sum():.2f}"]
        )
    publish("intervals", ["Runs", "Held", "Student's held", "Width over Student's"], rows, write=seeds == "100")


def verdict(name: str, seed: int) -> tuple[bool, bool]:
    best = study(EVERY_CASE[name], seed).optimum
    return best.feasibility >= 0.95, EVERY_CASE[name].feasible(**best.x)


def constraints(seeds: str = "60") -> None:
    """How often constraints that are called met, with a probability of 95% or more, are met."""
    verdicts = {name: over_seeds(verdict, name, seeds) for name in CONSTRAINED}
    rows = [[name, called.sum(), met[called].sum()] for name, (called, met) in verdicts.items()]
    publish("constraints", ["Case", "Called met", "Of those, met"], rows, write=seeds == "60")


def with_and_without(name: str, seed: int) -> tuple[float, ...]:
    """The noise follows the run's number, so seeds share none of it, and both studies meet the same luck."""
    case = EVERY_CASE[name]
    unshared = case._replace(simulate=lambda seed, run, luck=seed, **x: case.simulate(seed=10**6 * luck + run, **x))
    found = [study(unshared, seed, common_seeds=common).optimum for common in (True, False)]
    return *(regret(case, best.x) for best in found), holds(found[0].interval, case.truth(**found[0].x))


def unshared(seeds: str = "20") -> None:
    """What common seeds cost where the simulator shares no noise between them."""
    rows = []
    for name in ("branin", "normal", "success", "skewed"):
        common, own, held = over_seeds(with_and_without, name, seeds)
        rows.append([name, f"{common.mean() / own.mean():.2f}", f"{held.sum():.0f}"])
    publish("unshared", ["Case", "Mean regret with over without", "Interval held"], rows, write=seeds == "20")


if __name__ == "__main__":
    parts = {"answers": answers, "intervals": intervals, "constraints": constraints, "unshared": unshared}
    parts[ARGUMENTS[0]](*ARGUMENTS[1:])
