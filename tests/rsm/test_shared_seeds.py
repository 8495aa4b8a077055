"""Runs that share seeds: the model against dense formulas over the runs, and studies that use it."""

import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from scipy.optimize import approx_fprime

import rsm
from rsm.gp.frame import Frame
from rsm.gp.kernels import KERNELS
from rsm.gp.process import Process
from rsm.gp.structure import Structure
from rsm.gp.trend import Trend
from rsm.model.ensemble import Ensemble
from rsm.model.lookahead import Lookahead
from rsm.model.member import Member
from rsm.observe.likelihoods.base import Observations
from rsm.observe.likelihoods.normal import Normal
from rsm.observe.links import Identity
from rsm.observe.seeds import _RunPosterior
from rsm.observe.sharing import Pooling, Sharing
from rsm.observe.sites import collapse

SQUARE = {"a": (0, 1), "b": (0, 1)}
SHARING = Sharing(offset=0.5, varying=0.4, length=0.7, power=1.3)
CUBE = Frame(np.full(2, 0.5), np.ones(2))
STRUCTURE = Structure(KERNELS["gaussian"], Trend.weighed(0, CUBE, level_std=2), CUBE)
PARAMETERS = np.log([0.4, 0.6, 1.5])
POINTS = np.random.default_rng(1).random((6, 2))


def surface(x):
    return np.sin(3 * x[:, 0]) + x[:, 1] ** 2


def run_std(x):
    return 0.3 + 0.4 * x[:, 0]


def signal(a, b):
    return 4 + 1.5 * np.exp(-(((a[:, None] - b) / [0.4, 0.6]) ** 2).sum(-1) / 2)


def noise(x, seeds):
    distance = np.linalg.norm(x[:, None] - x, axis=-1)
    correlation = (seeds[:, None] == seeds) * (0.5 + 0.4 * np.exp(-((distance / 0.7) ** 1.3))) + 0.1 * np.eye(len(x))
    return np.outer(run_std(x), run_std(x)) * correlation


def dense(x, y, seeds, points):
    """The posterior given every run, with no sites and no pooling."""
    weights = np.linalg.solve(signal(x, x) + noise(x, seeds), signal(x, points))
    return y @ weights, signal(points, points) - signal(points, x) @ weights


@pytest.fixture
def sites():
    """Some are run once and some often, on seeds that overlap unevenly."""
    rng = np.random.default_rng(0)
    x = rng.random((14, 2))[np.concatenate([rng.permutation(14)[:size] for size in (5, 3, 8, 1, 4, 6)])]
    seeds = np.repeat(np.arange(6), [5, 3, 8, 1, 4, 6])
    return collapse(x, surface(x) + rng.normal(size=len(x)), seeds=seeds)


def process_of(sites):
    return Process(STRUCTURE, PARAMETERS, Pooling(sites, SHARING).pool(sites.runs, run_std(sites.x)))


def test_pooled_sites_give_the_posterior_of_all_the_runs(sites):
    process, (mean, covariance) = process_of(sites), dense(sites.x[sites.site], sites.runs, sites.seeds, POINTS)
    np.testing.assert_allclose(process.mean(POINTS), mean, atol=1e-7)
    np.testing.assert_allclose(process.covariance(process.project(POINTS)), covariance, atol=1e-7)
    np.testing.assert_allclose(process.at_sites(), process.moments(sites.x), atol=1e-7)


def test_paths_have_the_posterior_mean_and_covariance(sites):
    process, rng = process_of(sites), np.random.default_rng(0)
    draws = np.vstack([process.paths(30, rng)(POINTS)[1:] for _ in range(100)])
    mean, covariance = dense(sites.x[sites.site], sites.runs, sites.seeds, POINTS)
    largest = covariance.max()
    np.testing.assert_allclose(draws.mean(0), mean, atol=4 * (largest / 3000) ** 0.5)
    np.testing.assert_allclose(np.cov(draws.T), covariance, atol=4 * largest * (2 / 3000) ** 0.5)


def test_leave_one_out_matches_refitting(sites):
    process, others = process_of(sites), np.eye(len(sites.x)) == 0
    refits = [Process(STRUCTURE, PARAMETERS, process.values.part(rows)).moments(sites.x[~rows]) for rows in others]
    np.testing.assert_allclose(process.left_out(), np.hstack(refits), atol=1e-7)


def test_planned_runs_on_two_seeds_leave_the_variance_of_the_dense_formula(sites):
    process, x, seeds = process_of(sites), sites.x[sites.site], sites.seeds
    seen = Observations(sites, Normal(), Identity(), process.values, lambda at: run_std(at) ** 2, sharing=SHARING)
    view = Lookahead(Ensemble([Member(seen, process)], np.ones(1)).at(POINTS).parts(), 1.0, np.arange(6), baseline=2)
    for seed, batch in enumerate([(0, 3, 4), (3, 1, 5)], 10):
        for index in batch:
            promised = view.target_variance[index] - view.drop(np.eye(6)[index])[index]
            view.expect(index)
            x, seeds = np.vstack([x, POINTS[index]]), np.append(seeds, seed)
            covariance = dense(x, np.zeros(len(x)), seeds, POINTS)[1]
            np.testing.assert_allclose(view.variance, covariance.diagonal(), atol=1e-6)
            assert promised == pytest.approx(covariance[index, index] + covariance[2, 2] - 2 * covariance[index, 2])
        view.change_seed()


def test_the_gradient_by_the_sharing_matches_finite_differences(sites):
    seen = Normal().observe(sites, Identity())
    posterior = _RunPosterior(seen, seen.values.z)
    at = posterior.first_guess() + np.random.default_rng(0).normal(0, 0.3, len(posterior.layout))
    expected = approx_fprime(at, posterior, 1e-6)
    np.testing.assert_allclose(posterior.gradient(at), expected, atol=1e-3)


def table(seed, offset, own, runs=120):
    rng, seeds = np.random.default_rng(seed), np.arange(runs) // 4
    x, offsets = rng.random((runs, 2)), rng.normal(0, offset, runs // 4)
    return x, surface(x) + offsets[seeds] + rng.normal(0, own, runs), seeds, offsets


def test_each_seeds_offset_is_recovered_and_the_surface_with_it(tmp_path):
    x, y, seeds, offsets = table(0, offset=1, own=0.05)
    model = rsm.Kriging().fit(x, y, seeds=seeds)
    found = np.bincount(seeds, y - model.predict(x)) / 4
    assert np.std(found - offsets) < 2 * 0.05 / 4**0.5
    assert model.surrogate.main.shared_noise() > 0.98
    assert np.std(model.predict(x) - surface(x)) < np.std(rsm.Kriging().fit(x, y).predict(x) - surface(x)) / 5
    level_error = model.predict(x, return_std=True)[1].mean()
    assert level_error == pytest.approx(offsets.std() / 30**0.5, rel=0.3)  # of 30 seeds, and not of 120 runs
    model.save(tmp_path / "model.nc")
    np.testing.assert_allclose(rsm.Kriging.load(tmp_path / "model.nc").interval(POINTS), model.interval(POINTS))


@pytest.mark.slow
def test_nothing_is_lost_where_nothing_is_shared():
    errors = []
    for seed in range(5):
        x, y, seeds, _ = table(seed, offset=0, own=0.3)
        errors.append([np.mean((rsm.Kriging().fit(x, y, seeds=s).predict(x) - surface(x)) ** 2) for s in (seeds, None)])
    with_seeds, without = np.mean(errors, axis=0)
    assert with_seeds < 1.1 * without


def test_r2_gives_no_credit_for_a_seeds_luck():
    x, y, seeds, _ = table(1, offset=1, own=0.05)
    flat, real = (rsm.Kriging().fit(x, values, seeds=seeds).assess() for values in (y - surface(x), y))
    assert flat.r2 < 0.1 and real.r2 > 0.95 and min(flat.coverage, real.coverage) > 0.88


@pytest.mark.slow
def test_a_tables_seed_column_sharpens_its_comparisons():
    x, y, seeds, _ = table(2, offset=1, own=0.05)
    frame, there = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y, "Seed": seeds}), {"a": 0.5, "b": 0.5}
    paired, blind = (rsm.fit(f, "y", goal="minimize") for f in (frame, frame.drop(columns="Seed")))
    truth = np.diff(surface(np.array([list(paired.optimum.x.values()), [0.5, 0.5]]))).item()
    lower, upper = paired.compare(there).interval
    assert lower < truth < upper and upper - lower < np.ptp(blind.compare(there).interval) / 4
    assert "shared about" in str(paired) and "shared about" not in str(blind)


@pytest.mark.parametrize("seeds", [[0.5] * 120, [1, 2], ["a"] * 120])
def test_seeds_that_are_not_one_whole_number_a_run_are_refused(seeds):
    with pytest.raises(rsm.InputError, match="whole number for each of 120"):
        rsm.Kriging().fit(*table(0, 1, 1)[:2], seeds=seeds)


def bowl(a, b, seed):
    """A seed's offset dwarfs the surface."""
    own = np.random.default_rng([seed, int(1e9 * a), int(1e9 * b)]).normal(0, 0.003)
    return (a - 0.3) ** 2 + (b - 0.6) ** 2 + np.random.default_rng(seed).normal() + own


def run(directory, simulate=bowl, **options):
    study = rsm.Study(simulate, SQUARE, **{"budget": 80, "common_seeds": True} | options)
    return study.run(directory, workers=0, progress=False)


def test_a_study_sees_through_shared_noise_and_confirms_on_seeds_never_seen(tmp_path):
    result = run(tmp_path)
    best, runs = result.optimum, result.runs.to_dataframe()
    assert best.x == pytest.approx({"a": 0.3, "b": 0.6}, abs=0.04) and best.gap < 0.02
    search, fresh = runs[: -best.runs], runs[-best.runs :]
    assert search["seed"].nunique() < len(search) / 2 and not runs.duplicated(["a", "b", "seed"]).any()
    assert fresh["seed"].is_unique and not set(fresh["seed"]) & set(search["seed"])
    values = fresh["response"]
    assert best.interval == pytest.approx(stats.t.interval(0.95, len(values) - 1, values.mean(), values.sem()))
    assert "common_seeds" not in str(result)


def test_common_seeds_are_suggested_where_noise_limits_the_answer(tmp_path):
    def noisy(a, b, seed):
        return (a - 0.3) ** 2 + (b - 0.6) ** 2 + np.random.default_rng(seed).normal(0, 0.08)

    assert "common_seeds=True" in str(run(tmp_path / "noisy", noisy, common_seeds=False, budget=30))
    assert "common_seeds" not in str(run(tmp_path / "exact", lambda a, b, seed: a + b, common_seeds=False, budget=30))


@pytest.mark.slow
def test_a_study_on_common_seeds_resumes_to_the_same_runs(tmp_path):
    calls = []

    def interrupted(a, b, seed):
        calls.append(seed)
        if len(calls) in (19, 38, 57, 76):
            raise KeyboardInterrupt
        return bowl(a, b, seed)

    options = {"start": {"a": 0.9, "b": 0.1}}
    for _ in range(4):
        with pytest.raises(KeyboardInterrupt):
            run(tmp_path / "parts", interrupted, **options)
    resumed, whole = run(tmp_path / "parts", interrupted, **options), run(tmp_path / "whole", **options)
    xr.testing.assert_equal(*(result.runs.drop_vars("wall_seconds") for result in (resumed, whole)))
    assert resumed.optimum == whole.optimum


@pytest.mark.parametrize("workers", [0, 2])
def test_a_function_and_a_command_get_the_runs_own_number(tmp_path, workers):
    code = "import sys; print(sys.argv[1])"
    command = rsm.Command([sys.executable, "-S", "-c", code, "{run}", "{a}"])
    for name, simulate in {"function": lambda a, seed, run: run, "command": command}.items():
        study = rsm.Study(simulate, {"a": (0, 1)}, budget=13, common_seeds=True)
        runs = study.run(tmp_path / name, workers=workers, progress=False).runs
        np.testing.assert_array_equal(runs["response"], runs["run"])


@pytest.mark.parametrize("simulate", [lambda seed, **x: len(x), lambda a, b, seed, run=2: run])
def test_a_simulator_that_did_not_ask_for_the_number_does_not_get_it(tmp_path, simulate):
    assert (run(tmp_path, simulate, common_seeds=False, budget=15).runs["response"] == 2).all()
