"""Large clusters in virtual time, and a real one on loopback.

python benchmarks/cluster.py busy [SEEDS] [--peers]
python benchmarks/cluster.py quick | failures | uneven | limits | real
"""

import heapq
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from problems import hartmann6
from tables import ARGUMENTS, WITH_PEERS, publish, published
from virtual import at_once, sit

import rsm
from rsm.planning.pilot import default_round_size

LAWS: dict[str, Callable[[np.random.Generator], float]] = {
    "even": lambda rng: 1.0,
    "log-normal": lambda rng: rng.lognormal(0, 1),
    "stragglers": lambda rng: 20.0 if rng.random() < 0.02 else 1.0,
}
SIZES = (16, 300), (64, 2000), (256, 2000)
FACTORS = {f"x{i}": (0, 1) for i in range(6)}
SQUARE = {"a": (0, 1), "b": (0, 1)}
FIRST_SEED, RUN, NOISE, COLLECTED_EVERY = 1000, 300.0, 0.2, 5.0


def regret(x: dict) -> float:
    return float(hartmann6(np.array([[x[name] for name in FACTORS]]))[0]) + 3.32237


def trial(x: dict, number: int, seed: int, law: str, typical: float = RUN) -> tuple[float, float]:
    """A noisy value and its duration. Every method meets the same durations in the same order."""
    rng = np.random.default_rng([seed, number])
    seconds = typical * LAWS[law](rng)
    return regret(x) + rng.normal(0, NOISE), seconds


@contextmanager
def folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def each(function: Callable, *columns) -> list:
    with ProcessPoolExecutor() as pool:
        return list(pool.map(function, *columns))


def asked(workers: int, budget: int, law: str, seed: int, in_rounds: bool = False, typical: float = RUN) -> tuple:
    """Through ask and tell: the time over that at once, the busy share, the regret, and the driver's ms a run."""
    options = {"round_size": default_round_size(workers, budget, len(FACTORS))} if in_rounds else {}
    study = rsm.Study(None, FACTORS, budget=budget, seed=seed, **options)
    now, driver, flying, durations = 0.0, 0.0, [], {}
    with folder() as path:
        while True:
            began = time.process_time()
            waiting = study.ask(path, at_least=workers)
            driver += (spent := time.process_time() - began)
            now += spent
            for run in [run for run in waiting if run["run"] not in durations][: workers - len(flying)]:
                value, durations[run["run"]] = trial(run, run["run"], seed, law, typical)
                heapq.heappush(flying, (now + durations[run["run"]], run["run"], value))
            if not flying:
                break
            now = max(now, flying[0][0] + COLLECTED_EVERY * typical / RUN)
            while flying and flying[0][0] <= now:
                study.tell(path, *heapq.heappop(flying)[1:])
        found = regret(rsm.load(path).optimum.x)
    seconds = [durations[run] for run in sorted(durations)]
    return now / at_once(seconds, workers), sum(seconds) / workers / now, found, 1000 * driver / budget


def optuna_regret(workers: int, budget: int, law: str, seed: int) -> float:
    """TPE with its constant liar, as Optuna advises for many workers. Its answer is its best trial."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study, flying = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, constant_liar=True)), []
    space = {name: optuna.distributions.FloatDistribution(*bounds) for name, bounds in FACTORS.items()}
    for number in range(budget + workers):
        now = 0.0
        if number >= workers:
            now, finished, value = heapq.heappop(flying)
            study.tell(finished, value)
        if number < budget:
            value, seconds = trial(study.ask(space).params, number, seed, law)
            heapq.heappush(flying, (now + seconds, number, value))
    return regret(study.best_params)


def busy(count: str = "5") -> None:
    seeds, rows, old = range(FIRST_SEED, FIRST_SEED + int(count)), [], {} if WITH_PEERS else published("busy")
    for workers, budget in SIZES:
        size = [workers] * len(seeds), [budget] * len(seeds)
        in_rounds = each(asked, *size, ["even"] * len(seeds), seeds, [True] * len(seeds))  # whatever the law
        peers = each(optuna_regret, *size, ["log-normal"] * len(seeds), seeds) if WITH_PEERS else []
        for law in LAWS:
            label, laws = f"{workers}, {budget:,}, {law}", [law] * len(seeds)
            over, share, regrets, driver = np.transpose(each(asked, *size, laws, seeds))
            peer = f"{np.median(peers):.3f}" if peers else old[label]["TPE"]
            times = f"{np.median(over):.2f} ({over.max():.2f})", f"{np.median(share):.0%}", f"{np.median(driver):.1f}"
            rounds = statistics.median(row[2] for row in in_rounds)
            rows.append([label, *times, f"{np.median(regrets):.3f}", f"{rounds:.3f}", peer])
            print(rows[-1], regrets.round(3), [round(row[2], 3) for row in in_rounds], flush=True)
    header = ["Workers, runs, law", "Time over all at once (worst)", "Busy", "Driver's ms a run", "Regret"]
    publish("busy", [*header, "In rounds", "TPE"], rows, write=count == "5")


def driven(workers: int, budget: int, law: str, seed: int, typical: float = RUN, failing: float = 0.0) -> tuple:
    """Under the driver: the seconds, the busy share, and the driver's ms a run."""

    def simulate(run, moment):
        value, seconds = trial(run.x, run.id, seed, law, typical)
        return "crashed" if np.random.default_rng([seed, run.id, 1]).random() < failing else value, seconds

    with folder() as path:
        seconds, driver, calls = sit(rsm.Study(None, FACTORS, budget=budget, seed=seed), path, simulate, workers)
    return seconds, sum(duration for _, duration in calls) / workers / seconds, 1000 * driver / budget


def quick() -> None:
    """One study at a time, since the driver's own speed decides."""
    driven(4, 80, "even", 0)  # which loads the compiled code
    seeds, rows = range(FIRST_SEED, FIRST_SEED + 3), []
    _, share, driver = np.median([driven(256, 2000, "even", seed, 2.0) for seed in seeds], axis=0)
    rows.append(["`run`, whose queue lasts through a plan", f"{share:.0%}", f"{driver:.1f}"])
    _, share, _, driver = np.median([asked(256, 2000, "even", seed, typical=2.0) for seed in seeds], axis=0)
    rows.append(["`ask`, if workers wait for each call", f"{share:.0%}", f"{driver:.1f}"])
    publish("quick", ["Through", "Busy", "Driver's ms a run"], rows)


def failures() -> None:
    seeds, rows = range(FIRST_SEED, FIRST_SEED + 3), []
    for workers, budget in SIZES[::2]:
        same = [workers] * len(seeds), [budget] * len(seeds), ["even"] * len(seeds), seeds, [RUN] * len(seeds)
        sound, failing = (np.array(each(driven, *same, [rate] * len(seeds)))[:, 0] for rate in (0, 0.05))
        rows.append([f"{workers}, {budget:,}", f"{np.median(failing / sound):.2f}", f"{(failing / sound).max():.2f}"])
    publish("failures", ["Workers, runs", "Time with 5% failing over that with none", "Worst"], rows)


def bowl(a: float, b: float) -> float:
    return (a - 0.3) ** 2 + (b - 0.6) ** 2


def holds_when_uneven(seed: int, limit: float | None) -> bool:
    def simulate(run, moment):
        luck = np.random.default_rng([seed, run.id]).normal()
        return bowl(**run.x) + 0.05 * luck, RUN * (10 if luck > 0.5 else 1)

    with folder() as path:
        study = rsm.Study(None, SQUARE, budget=None if limit else 150, time_limit=limit, seed=seed)
        sit(study, path, simulate, 16)
        best = rsm.load(path).optimum
    return best.confirmed and best.interval[0] <= bowl(**best.x) <= best.interval[1]


def uneven(count: str = "200") -> None:
    seeds, rows = range(FIRST_SEED, FIRST_SEED + int(count)), []
    for label, limit in (("A budget of 150", None), ("A time limit of 4 hours", 4 * 3600)):
        some = seeds[: len(seeds) // 2] if limit else seeds
        rows.append([label, len(some), f"{np.mean(each(holds_when_uneven, some, [limit] * len(some))):.1%}"])
    publish("uneven", ["Study", "Seeds", "Confirmed, and the interval held"], rows, write=count == "200")


def limited(workers: int, limit: float, law: str, seed: int) -> tuple[float, bool]:
    """The share of the limit that was used, and whether the answer was confirmed. Good settings are the slow ones."""

    def simulate(run, moment):
        rng = np.random.default_rng([seed, run.id])
        seconds = RUN * LAWS[law](rng) * np.exp(-3 * bowl(**run.x))
        return bowl(**run.x) + rng.normal(0, 0.05), seconds

    with folder() as path:
        seconds = sit(rsm.Study(None, SQUARE, time_limit=limit, seed=seed), path, simulate, workers).seconds
        return seconds / limit, rsm.load(path).optimum.confirmed


def limited_for_real(seed: int) -> tuple[float, bool]:
    def simulate(a, b, seed):
        rng = np.random.default_rng(seed)
        time.sleep(0.2 * rng.lognormal(0, 0.7))
        return (a - 0.3) ** 2 + (b - 0.6) ** 2 + rng.normal(0, 0.05)

    with folder() as path:
        study, began = rsm.Study(simulate, SQUARE, time_limit=20, seed=seed), time.perf_counter()
        result = study.run(path, workers=4, progress=False)
        return (time.perf_counter() - began) / 20, result.optimum.confirmed


def limits(count: str = "20") -> None:
    seeds, rows = range(FIRST_SEED, FIRST_SEED + int(count)), []
    for workers, hours, law in ((1, 8, "log-normal"), (64, 1, "even"), (8, 6, "log-normal"), (8, 6, "stragglers")):
        same = ([value] * len(seeds) for value in (workers, 3600 * hours, law))
        used, confirmed = np.transpose(each(limited, *same, seeds))
        good = int(np.sum((used >= 0.8) & (used <= 1) & (confirmed == 1)))
        rows.append([f"{workers}, {hours} h, {law}", good, f"{used.min():.1%} to {used.max():.1%}"])
    used, confirmed = np.transpose([limited_for_real(seed) for seed in seeds])
    good = int(np.sum((used >= 0.8) & (used <= 1) & (confirmed == 1)))
    rows.append(["4, 20 s, runs of 0.2 s", good, f"{used.min():.1%} to {used.max():.1%}"])
    header = ["Workers, limit, law", "Confirmed within it, having used 80%, of 20", "Share used"]
    publish("limits", header, rows, write=count == "20")


def sleeper(law: str, failing: float, typical: float) -> Callable:
    def simulate(a, b, seed):
        rng = np.random.default_rng(seed)
        time.sleep(typical * (20.0 if rng.random() < 0.02 and law == "stragglers" else 1.0))
        if rng.random() < failing:
            raise RuntimeError("crashed")
        return (a - 0.3) ** 2 + (b - 0.6) ** 2 + rng.normal(0, 0.05)

    return simulate


def real() -> None:
    """Four worker processes with eight slots each. A first study starts the compiled code."""
    from distributed import Client, LocalCluster

    rows, local = [], {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    driven(4, 80, "even", 0)
    with LocalCluster(n_workers=4, threads_per_worker=8, **local) as cluster, Client(cluster) as client:
        for law, failing in (("even", 0), ("even", 0.05), ("stragglers", 0), ("stragglers", 0.05)):
            with folder() as path:
                study = rsm.Study(sleeper(law, failing, 4.0), SQUARE, budget=640, seed=FIRST_SEED)
                began = time.perf_counter()
                runs = study.run(path, client=client, progress=False).runs
                seconds = time.perf_counter() - began
            ideal = at_once(runs["wall_seconds"].values.tolist(), 32)
            rows.append([f"{law}, {failing:.0%} failing", f"{seconds:.0f}", f"{seconds / ideal:.2f}"])
    publish("real cluster", ["Runs", "Seconds", "Over all at once"], rows)


if __name__ == "__main__":
    name, *arguments = ARGUMENTS
    {function.__name__: function for function in (busy, quick, failures, uneven, limits, real)}[name](*arguments)
