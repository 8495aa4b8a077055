"""What studies find. All of these run in this process."""

import math

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import rsm
from rsm.goals.valleys import other_valley
from rsm.planning.pilot import default_round_size
from rsm.planning.replication import MOST_REPLICATES
from rsm.planning.seeds import run_seed
from rsm.space.space import Space

SQUARE = {"a": (0, 1), "b": (0, 1)}


def noise(seed):
    return np.random.default_rng(seed).standard_normal()


def bowl(a, b, seed):
    return (a - 0.3) ** 2 + (b - 0.6) ** 2 + 0.02 * noise(seed)


@pytest.fixture
def run(tmp_path):
    return lambda *args, **options: rsm.Study(*args, **options).run(tmp_path / "study", workers=0, progress=False)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_optimum_is_found_and_confirmed_by_fresh_runs_alone(run, sign):
    goal = "minimize" if sign == 1 else "maximize"
    result = run(lambda a, b, seed: sign * bowl(a, b, seed), SQUARE, goal=goal, budget=100)
    best, runs = result.optimum, result.runs
    assert best.x == pytest.approx({"a": 0.3, "b": 0.6}, abs=0.06)
    fresh = runs.isel(run=slice(-10, None))
    assert (fresh["a"] == best.x["a"]).all() and best.runs == 10
    values = fresh["response"].values
    assert best.interval == pytest.approx(stats.t.interval(0.95, 9, values.mean(), stats.sem(values)))
    assert runs.sizes["run"] == 100 == len(set(runs["seed"].values))
    assert result.worst.x == pytest.approx({"a": 1, "b": 0}, abs=0.05) and result.stop_reason == "the budget is spent"


@pytest.mark.slow
def test_log_and_integer_factors_and_all_responses(run):
    def simulate(rate, n, seed):
        assert (type(rate), type(n), type(seed)) == (float, int, int)
        cost = math.log10(rate / 0.01) ** 2 + (n - 7) ** 2 / 10 + 0.03 * noise(seed)
        return {"cost": cost, "twice": np.float32(2 * n), "n": n + 0.5, "label": "text"}

    factors = {"rate": rsm.Factor(1e-4, 1, log=True), "n": rsm.Factor(1, 12, integer=True)}
    result = run(simulate, factors, response="cost", budget=90)
    assert result.optimum.x == {"rate": pytest.approx(0.01, rel=0.3), "n": 7}
    assert (result.runs["n_response"] == result.runs["n"] + 0.5).all() and "label" not in result.runs
    assert rsm.fit(result.runs, "twice", goal="minimize").optimum.x["n"] == result.runs["n"].min()


def erlang_wait(servers, arrival=10.0, service=1.0):
    load, blocked = arrival / service, 1.0
    for count in range(1, servers + 1):
        blocked = load * blocked / (count + load * blocked)
    return blocked / (1 - load / servers * (1 - blocked)) / (servers * service - arrival)


def staffing(servers, seed):
    rng, free, now, waits = np.random.default_rng(seed), [0.0] * servers, 0.0, []
    for gap, work in zip(rng.exponential(0.1, 6000).tolist(), rng.exponential(1, 6000).tolist(), strict=True):
        now += gap
        start = max(now, min(free))
        free[free.index(min(free))] = start + work
        waits.append(start - now)
    return {"cost": servers, "wait": np.mean(waits[500:])}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_staffing_finds_erlangs_answer(run, seed):
    factors = {"servers": rsm.Factor(8, 30, integer=True)}
    best = run(staffing, factors, response="cost", constraints={"wait": (None, 0.06)}, budget=100, seed=seed).optimum
    assert best.x["servers"] == next(c for c in range(11, 30) if erlang_wait(c) < 0.06)
    assert best.feasibility > 0.95 and best.interval == (best.x["servers"],) * 2


@pytest.mark.slow
def test_a_constraint_that_cuts_off_the_optimum(run):
    def simulate(a, b, seed):
        return {"cost": bowl(a, b, seed), "sum": a + b + 0.02 * noise(seed + 1)}

    best = run(simulate, SQUARE, response="cost", constraints={"sum": (1.3, None)}, budget=100).optimum
    assert best.x == pytest.approx({"a": 0.5, "b": 0.8}, abs=0.08) and sum(best.x.values()) > 1.295


@pytest.mark.slow
def test_constraints_that_nothing_meets(run):
    def simulate(a, b, seed):
        return {"cost": bowl(a, b, seed), "sum": a + b + 0.02 * noise(seed + 1)}

    result = run(simulate, SQUARE, response="cost", constraints={"sum": (3, None)}, budget=40)
    assert not result.optimum.feasible and sum(result.optimum.x.values()) > 1.9
    assert str(result).startswith("Nothing was found that meets the constraints")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("rate", [0.5, 1.0])
def test_a_best_looking_region_that_fails_loses(run, rate, seed):
    def simulate(a, b, seed):
        if a < 0.45 and np.random.default_rng([seed, 1]).random() < rate:
            raise RuntimeError("diverged")
        return bowl(a, b, seed)

    result = run(simulate, SQUARE, budget=160, seed=seed)
    assert 0.45 <= result.optimum.x["a"] < 0.65 and result.optimum.x["b"] == pytest.approx(0.6, abs=0.2)
    assert result.optimum.failures == 0 and "RuntimeError: diverged" in str(result)
    assert (result.runs["status"] == "failed").mean() < 0.3


@pytest.mark.slow
def test_failures_everywhere_do_not_steer_and_are_reported(run):
    def simulate(a, b, seed):
        return np.nan if np.random.default_rng([seed, 1]).random() < 0.3 else bowl(a, b, seed)

    result = run(simulate, SQUARE, budget=160)
    assert result.optimum.x == pytest.approx({"a": 0.3, "b": 0.6}, abs=0.07)
    assert result.optimum.failures > 0 and "at these settings failed" in " ".join(str(result).split())


def test_a_simulator_that_ignores_its_seed_is_not_replicated(run):
    result = run(lambda a, b, seed: (a - 0.3) ** 2 + (b - 0.6) ** 2, SQUARE, budget=60)
    searched = result.runs.where(result.runs["round"] >= 2, drop=True)
    # The answer is run again, and so may be a run that the model had not expected.
    assert len(set(zip(searched["a"].values, searched["b"].values, strict=True))) >= searched.sizes["run"] - 2
    assert (
        result.optimum.mean < 1e-5 and result.optimum.runs == 1 and "ignores its seed" in " ".join(str(result).split())
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_ties_of_a_rare_event_do_not_pass_for_a_lack_of_noise(run, seed):
    def simulate(a, seed):
        return float(np.random.default_rng(seed).random() < 0.02 + 0.3 * (a - 0.3) ** 2)

    result = run(simulate, {"a": (0, 1)}, budget=60, seed=seed)
    assert result.optimum.runs == 6 and result.optimum.interval[1] > 0.02
    assert not result.summary()["model"]["deterministic"]


def test_a_small_exact_grid_ends_when_all_of_it_has_run(run):
    result = run(lambda n, seed: abs(n - 4), {"n": rsm.Factor(1, 9, integer=True)}, budget=100)
    assert result.optimum.x == {"n": 4} and result.stop_reason == "every setting has been run"
    assert result.runs.sizes["run"] < 50


@pytest.mark.parametrize("criterion", ["integrated", "error"])
def test_exploring_stops_at_its_target(run, criterion):
    def mean(a, b):
        return np.sin(9 * a) * np.cos(7 * b)

    result = run(
        lambda a, b, seed: mean(a, b) + 0.05 * noise(seed), SQUARE, goal="explore", budget=400, criterion=criterion
    )
    points = np.random.default_rng(0).random((500, 2))
    assert result.stop_reason == "predictive R² reached its target" and result.runs.sizes["run"] < 300
    assert np.var(result.model.predict(points) - mean(*points.T)) < 0.05 * np.var(mean(*points.T))
    assert result.extremes["minimum"].mean == pytest.approx(-1, abs=0.15)
    with pytest.raises(rsm.InputError, match="extremes"):
        _ = result.optimum


def test_exploring_pure_noise_ends_with_the_budget(run):
    result = run(lambda a, b, seed: noise(seed), SQUARE, goal="explore", budget=60)
    assert result.runs.sizes["run"] == 60 and "No effect" in str(result)


@pytest.mark.slow
@pytest.mark.parametrize("of", ["response", "all"])
def test_replicating_to_a_relative_error(run, of):
    def simulate(a, seed):
        return {"y": 10 + 9 * a + 0.5 * noise(seed), "near_zero": noise(seed + 1)}

    options = {"relative_error": 0.03, "relative_error_of": of, "round_size": 16}
    result = run(simulate, {"a": (0, 1)}, response="y", goal="explore", budget=1000, **options)
    assert result.stop_reason == "predictive R² reached its target"
    for _, site in result.runs.groupby("a"):
        y = site["y"].values
        assert stats.t.ppf(0.975, len(y) - 1) * stats.sem(y) <= 0.03 / 1.03 * y.mean()
        assert (len(y) == MOST_REPLICATES) == (of == "all")


@pytest.mark.slow
def test_two_hundred_workers_still_learn_in_rounds(run):
    result = run(bowl, SQUARE, budget=240, round_size=default_round_size(200, 240, 2))
    assert len(set(result.runs["round"].values)) >= 9
    late = result.runs.isel(run=slice(140, 216))
    assert np.median(np.hypot(late["a"] - 0.3, late["b"] - 0.6)) < 0.15


@pytest.mark.slow
@pytest.mark.parametrize("today", [False, True])
@pytest.mark.parametrize("d", [1, 3, 12])
def test_the_smallest_budget_works_and_is_kept(run, d, today):
    factors = {f"x{i}": (0, 1) for i in range(d)}
    options = {"start": dict.fromkeys(factors, 0.9), "common_seeds": True} if today else {}
    with pytest.raises(rsm.InputError, match="too small") as refusal:
        rsm.Study(None, factors, budget=2, **options)
    budget = int(str(refusal.value).split()[-1])
    result = run(lambda seed, **x: sum(x.values()) + 0.01 * noise(seed), factors, budget=budget, **options)
    assert result.runs.sizes["run"] == budget and result.optimum.confirmed
    assert not today or result.optimum.gain.runs == 3


@pytest.mark.slow
def test_fresh_runs_that_contradict_the_model_are_reported(tmp_path):
    study = rsm.Study(None, SQUARE, budget=60)
    while waiting := study.ask(tmp_path):
        for run in waiting:
            study.tell(tmp_path, run["run"], bowl(run["a"], run["b"], run["seed"]) + (run["run"] >= 54))
    assert rsm.load(tmp_path).optimum.contradicts_model and "contradict" in str(rsm.load(tmp_path))


def test_ask_and_tell_make_the_same_study(run, tmp_path):
    study, told = rsm.Study(None, SQUARE, budget=50), tmp_path / "told"
    assert study.ask(told) == study.ask(told)
    with pytest.raises(rsm.InputError, match="return a number"):
        study.tell(told, 0, "fine")
    while waiting := study.ask(told):
        for asked in reversed(waiting):
            study.tell(told, asked.pop("run"), bowl(**asked))
    with pytest.raises(rsm.InputError, match="does not await"):
        study.tell(told, 0, 1.0)
    direct = run(bowl, SQUARE, budget=50)
    xr.testing.assert_equal(*(result.runs.drop_vars("wall_seconds") for result in (rsm.load(told), direct)))
    assert not direct.optimum.contradicts_model


def test_earlier_runs_replace_the_pilot(run):
    x = np.repeat(1.2 * rsm.orthogonal_lhs(17, 2) - 0.1, 2, axis=0)
    table = {"a": x[:, 0], "b": x[:, 1], "y": [bowl(a, b, seed) for seed, (a, b) in enumerate(x)]}
    result = run(bowl, SQUARE, response="y", budget=20, earlier=table)
    new = result.runs.isel(run=slice(34, None))
    assert new.sizes["run"] == 20 and new["round"].min() == 2 and 0 <= new["a"].min() <= new["a"].max() <= 1
    assert result.optimum.x == pytest.approx({"a": 0.3, "b": 0.6}, abs=0.08)
    assert run(bowl, SQUARE, response="y", budget=20, earlier=table).optimum == result.optimum
    with pytest.raises(rsm.InputError, match="earlier runs changed"):
        run(bowl, SQUARE, response="y", budget=20, earlier=table | {"y": np.zeros(34)})


def test_seeds_are_distinct_and_fit_any_program():
    seeds = [run_seed(study, run) for study in range(2) for run in range(3000)]
    assert len(set(seeds)) == len(seeds) and 0 <= min(seeds) <= max(seeds) < 2**31


def test_another_valley_is_followed_until_its_floor_is_well_tried():
    def loss(points):
        return np.minimum(((points - 0.2) ** 2).sum(1), 0.05 + ((points - 0.8) ** 2).sum(1)) * 10

    def found(sites):
        return other_valley(Space(SQUARE), loss, sites[np.argsort(loss(sites))])

    rng = np.random.default_rng(0)
    slopes = np.vstack([0.2 + 0.03 * rng.normal(size=(30, 2)), [[0.4, 0.2], [0.0, 0.5], [0.9, 0.95], [1.0, 0.6]]])
    assert found(slopes[:-2]) is None and found(slopes).tolist() == [0.9, 0.95]
    assert found(np.vstack([slopes, 0.8 + 0.03 * rng.normal(size=(15, 2))])) is None
