"""Models, tables and studies of output with cliffs, penalties, 0/1 outcomes, counts and long tails."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import stats

import rsm

SQUARE = {"a": (0, 1), "b": (0, 1)}
POINTS = np.random.default_rng(9).random((300, 2))


def bowl(a, b):
    return (a - 0.3) ** 2 + (b - 0.6) ** 2


def noise(seed):
    return np.random.default_rng(seed).standard_normal()


def chance(seed):
    return np.random.default_rng([seed, 1]).random()


def words(result):
    return " ".join(str(result).split())


def design(sites, replicates):
    return np.repeat(rsm.orthogonal_lhs(sites, 2), replicates, axis=0)


@pytest.fixture
def run(tmp_path_factory):
    def study(simulate, factors=SQUARE, **options):
        return rsm.Study(simulate, factors, **options).run(tmp_path_factory.mktemp("study"), workers=0, progress=False)

    return study


def rising(x):
    return np.exp(3 * x[:, 0] + x[:, 1] - 3)


def share(x):
    return stats.norm.cdf(5 * x[:, 0] + x[:, 1] - 2.5)


KINDS = {
    "0/1": ("binary", share, lambda mean, rng: rng.random(len(mean)) < mean, (0, 1)),
    "0/100": (
        "binary",
        lambda x: 100 * share(x),
        lambda mean, rng: 100 * (rng.random(len(mean)) < mean / 100),
        (0, 100),
    ),
    "share": ("share", share, lambda mean, rng: rng.binomial(20, mean) / 20, (0, 1)),
    "counts": ("skewed", rising, lambda mean, rng: rng.poisson(mean), (0, np.inf)),
    "log-normal": ("skewed", rising, lambda mean, rng: mean * rng.lognormal(-0.5, 1, len(mean)), (0, np.inf)),
    "losses": ("skewed", lambda x: -rising(x), lambda mean, rng: mean * rng.exponential(size=len(mean)), (-np.inf, 0)),
    "often 0": ("skewed", rising, lambda mean, rng: rng.gamma(rng.poisson(3 * mean), 1 / 3), (0, np.inf)),
    "shifted": (
        "skewed",
        lambda x: x[:, 0] - 1,
        lambda mean, rng: mean + rng.exponential(size=len(mean)) - 1,
        (-np.inf, np.inf),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("replicates", [1, 4])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_run_gets_its_likelihood_its_mean_and_its_bounds(kind, replicates, tmp_path):
    likelihood, truth, draw, (low, high) = KINDS[kind]
    x = design(240 // replicates, replicates)
    y = draw(truth(x), np.random.default_rng(replicates)).astype(float)
    model = rsm.Kriging().fit(x, y)
    assert model.posterior.attrs["likelihood"] == likelihood
    assert abs(np.mean(model.predict(x) - truth(x))) < 3 * np.std(y - truth(x)) / len(y) ** 0.5
    lower, upper = model.interval(POINTS)
    assert low <= lower.min() and upper.max() <= high
    least, most = model.interval(POINTS, 0.999)  # one fit's errors go together, so 95% intervals often miss in bulk
    assert np.mean((least <= truth(POINTS)) & (truth(POINTS) <= most)) > 0.9
    model.save(tmp_path / "model.nc")
    opened = rsm.Kriging.load(tmp_path / "model.nc")
    np.testing.assert_array_equal(
        [*opened.interval(POINTS), opened.noise_std(POINTS)], [lower, upper, model.noise_std(POINTS)]
    )


def test_noise_follows_the_mean_of_counts_where_the_replicates_tie():
    x = design(60, 3)
    model = rsm.Kriging().fit(x, np.random.default_rng(0).poisson(rising(x)))
    at = np.array([[0.1, 0.3], [0.9, 0.7]])
    np.testing.assert_allclose(model.noise_std(at) ** 2 / model.predict(at), 1, atol=0.5)


@pytest.mark.slow
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("size", [5, 1e10, sys.float_info.max])
def test_a_penalty_in_a_table_leaves_the_good_region_alone(size, sign, tmp_path):
    a, b = design(33, 2).T
    y = np.where(a > 0.8, size, bowl(a, b) + np.random.default_rng(0).normal(0, 0.01, len(a)))
    result = rsm.fit({"a": a, "b": b, "y": sign * y}, "y", goal="minimize" if sign > 0 else "maximize")
    assert bowl(**result.optimum.x) < 0.01 / 2 and abs(result.optimum.mean) < 0.01  # half of one run's noise
    assert result.canonical().kind == ("minimum" if sign > 0 else "maximum")
    (far,) = json.loads(json.dumps(result.summary(), allow_nan=False))["far_runs"]
    assert (far["kind"], far["count"]) == ("cliff", np.sum(a > 0.8)) and "all where a is 0.8" in words(result)
    assert sign * result.model.predict([[0.95, 0.5]])[0] == pytest.approx(min(size, 1e290))
    result.model.save(tmp_path / "model.nc")
    np.testing.assert_array_equal(
        rsm.Kriging.load(tmp_path / "model.nc").interval(POINTS), result.model.interval(POINTS)
    )


@pytest.mark.slow
def test_penalties_of_two_sizes():
    a, b = design(65, 1).T
    y = np.select([a > 0.85, b < 0.15], [1e9, 1e3], bowl(a, b))
    result = rsm.fit({"a": a, "b": b, "y": y}, "y", goal="minimize")
    assert result.optimum.x == pytest.approx({"a": 0.3, "b": 0.6}, abs=0.02) and abs(result.optimum.mean) < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("replicates", [1, 3])
@pytest.mark.parametrize("placeholder", [9999, -9999])
def test_a_lone_wild_row_is_named_and_set_aside(placeholder, replicates, tmp_path):
    table = pd.DataFrame(design(33, replicates), columns=["a", "b"])
    table["y"] = bowl(table.a, table.b) + np.random.default_rng(0).normal(0, 0.01, len(table))
    table.loc[20, "y"] = placeholder
    table.to_csv(tmp_path / "runs.csv", index=False)
    result = rsm.fit(tmp_path / "runs.csv", "y", goal="minimize")
    assert result.optimum.x == pytest.approx({"a": 0.3, "b": 0.6}, abs=0.06) and abs(result.optimum.mean) < 0.02
    assert "One wild run, line 22" in words(result)


def test_a_penalty_does_not_pass_for_a_blocks_offset():
    a, b = design(33, 2).T
    day = np.tile(["mon", "tue"], 33)
    y = bowl(a, b) + 0.3 * (day == "tue") + np.random.default_rng(0).normal(0, 0.01, 66)
    y[(a > 0.8) & (day == "tue")] = y[a > 0.9] = 1e6
    result = rsm.fit({"a": a, "b": b, "day": day, "y": y}, "y", goal="minimize", block="day")
    assert result.block_effects["tue"] == pytest.approx(0.3, abs=0.02) and abs(result.optimum.mean) < 0.02


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_smooth_steep_surface_and_a_long_tail_have_no_gap(seed):
    x, rng = design(40, 3), np.random.default_rng(seed)
    for y in (np.exp(12 * x[:, 0] * x[:, 1]), (1 + x[:, 0]) * rng.lognormal(0, 1, 120)):
        assert not rsm.fit({"a": x[:, 0], "b": x[:, 1], "y": y}, "y").summary()["far_runs"]


@pytest.mark.slow
@pytest.mark.parametrize("size", [10, 1e6])
def test_rare_disasters_count_in_full_and_leave_the_optimum_in_place(size):
    (a, b), rng = design(65, 6).T, np.random.default_rng(0)
    struck = rng.random(len(a)) < 0.04
    result = rsm.fit({"a": a, "b": b, "y": 4 * bowl(a, b) + size * struck}, "y", goal="minimize")
    assert result.optimum.x == pytest.approx({"a": 0.3, "b": 0.6}, abs=0.1)
    assert result.optimum.interval[0] < size * struck.mean() < result.optimum.interval[1]
    assert "strike by chance" in words(result)


@pytest.mark.slow
def test_a_central_composite_design_does_as_well_as_least_squares():
    r, ours, classical, widths = 2**0.5, [], [], []
    x = np.array([[-1, -1], [1, -1], [-1, 1], [1, 1], [r, 0], [-r, 0], [0, r], [0, -r]] + [[0, 0]] * 5)
    for seed in range(8):
        y = 80 - 1.3 * (x[:, 0] - 0.4) ** 2 - (x[:, 1] - 0.35) ** 2 + np.random.default_rng(seed).normal(0, 0.15, 13)
        best = rsm.fit({"a": x[:, 0], "b": x[:, 1], "y": y}, "y", goal="maximize").optimum
        ours.append(np.hypot(best.x["a"] - 0.4, best.x["b"] - 0.35))
        classical.append(np.hypot(*(rsm.Quadratic.fit(x, y).canonical().stationary_point - [0.4, 0.35])))
        widths.append(np.ptp(best.interval))
    assert np.mean(ours) < np.mean(classical) + 2 * stats.sem(classical) and np.median(widths) < 0.8


def test_a_ridge_across_the_factors_is_found():
    x = design(40, 1)
    model = rsm.Kriging().fit(x, np.tanh(8 * (x[:, 0] - x[:, 1])))
    assert (model.posterior["geometry"] == "slanted").mean() > 0.9
    assert np.std(model.predict(POINTS) - np.tanh(8 * (POINTS[:, 0] - POINTS[:, 1]))) < 0.01


@pytest.mark.slow
def test_many_sites_are_all_used():
    rng = np.random.default_rng(0)
    x = rng.random((6000, 2))
    model = rsm.Kriging().fit(x, np.sin(5 * x[:, 0]) * x[:, 1] + rng.normal(0, 0.3, 6000))
    truth, (lower, upper) = np.sin(5 * POINTS[:, 0]) * POINTS[:, 1], model.interval(POINTS)
    # Some 20 effective parameters leave an error of 0.3 √(20/n): 0.017 from all sites, 0.06 from those tuned on.
    assert np.std(model.predict(POINTS) - truth) < 0.025 and np.mean((lower < truth) & (truth < upper)) > 0.8
    assert len(model.assess().residuals) == 6000


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1e200, 1e-200])
@pytest.mark.parametrize("kind", ["normal", "skewed", "penalty", "disaster"])
def test_the_responses_scale_does_not_change_a_study(run, kind, scale):
    def simulate(a, b, seed):
        if kind == "skewed":
            return (1 + 8 * bowl(a, b)) * np.exp(0.7 * noise(seed))
        far = {"penalty": a > 0.8, "disaster": chance(seed) < 0.1}.get(kind, False)
        return bowl(a, b) + 0.02 * noise(seed) + 20 * far

    plain, scaled = run(simulate, budget=40), run(lambda a, b, seed: scale * simulate(a, b, seed), budget=40)
    assert scaled.optimum.x == pytest.approx(plain.optimum.x, abs=1e-3)
    assert np.divide(scaled.optimum.interval, scale) == pytest.approx(plain.optimum.interval, rel=0.01, abs=1e-3)
    first, second = (result.summary() for result in (plain, scaled))
    assert second["model"]["r2"] == pytest.approx(first["model"]["r2"], abs=0.01)
    assert second["sobol"]["a"] == pytest.approx(first["sobol"]["a"], abs=0.05)
    assert second["canonical"]["kind"] == first["canonical"]["kind"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_an_optimum_at_a_cliffs_edge_is_recommended_from_the_safe_side(run, seed):
    def simulate(a, b, seed):
        return sys.float_info.max if a + b > 1.2 else (a - 0.9) ** 2 + (b - 0.7) ** 2 + 0.01 * noise(seed)

    result = run(simulate, budget=80, seed=seed)
    assert 1.13 < sum(result.optimum.x.values()) <= 1.2 and result.optimum.confirmed and result.optimum.mean < 0.12
    if not seed:
        assert result.report().exists()
        for draw in (rsm.plot.surface, rsm.plot.densities):
            figure = draw(result).figure
            figure.draw_without_rendering()
            pyplot.close(figure)


@pytest.mark.slow
def test_a_penalty_in_a_constraint(run):
    def simulate(a, b, seed):
        return {"cost": a + 0.01 * noise(seed), "wait": 1e9 if a < 0.3 else 2 - 2 * a + b + 0.02 * noise(seed + 1)}

    best = run(simulate, response="cost", constraints={"wait": (None, 1)}, budget=80).optimum
    assert 0.5 <= best.x["a"] < 0.56 and best.x["b"] < 0.1


def test_a_probability_gets_its_exact_interval(run):
    result = run(lambda a, b, seed: float(chance(seed) < 0.9 + 0.09 * a), goal="maximize", budget=60)
    fresh = result.runs["response"].values[-result.optimum.runs :]
    successes, runs = fresh.sum(), len(fresh)
    lower = stats.beta.ppf(0.025, successes, runs - successes + 1)
    upper = stats.beta.ppf(0.975, successes + 1, runs - successes) if successes < runs else 1
    assert result.optimum.interval == pytest.approx((lower, upper))


def test_an_event_that_never_came_is_not_ruled_out(run):
    best = run(lambda a, b, seed: 0, budget=40).optimum
    assert best.interval == pytest.approx((0, 1 - 0.025 ** (1 / best.runs)))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_rare_event_overturns_the_verdict_that_there_is_no_noise(tmp_path, seed):
    study = rsm.Study(None, SQUARE, budget=80, seed=seed)
    while waiting := study.ask(tmp_path):
        for asked in waiting:
            study.tell(tmp_path, asked["run"], bowl(asked["a"], asked["b"]) + 5 * (asked["run"] == 40 + seed))
    result = rsm.load(tmp_path)
    assert not result.summary()["model"]["deterministic"]
    assert result.optimum.runs == 8 and np.ptp(result.optimum.interval) > 5 / 80


def told(directory, budget, value):
    """A study whose runs' values may depend on their number and on the first setting that was recommended."""
    study, recommended = rsm.Study(None, SQUARE, budget=budget), None
    while waiting := study.ask(directory):
        for asked in waiting:
            setting = asked["a"], asked["b"]
            recommended = recommended or (setting if asked["run"] >= budget - budget // 10 else None)
            study.tell(
                directory, asked["run"], value(setting == recommended) + bowl(*setting) + 0.02 * noise(asked["seed"])
            )
    return rsm.load(directory), recommended


@pytest.mark.slow
@pytest.mark.parametrize("harm", [0.5, 1e9])
def test_a_recommendation_that_proves_bad_gives_way_to_one_that_is_confirmed(tmp_path, harm):
    result, first = told(tmp_path, 100, lambda recommended: harm * recommended)
    assert tuple(result.optimum.x.values()) != first
    assert result.optimum.runs == 6 and result.optimum.mean < 0.1


def test_with_no_runs_left_a_study_still_does_not_end_on_a_bad_setting(tmp_path):
    result, first = told(tmp_path, 40, lambda recommended: 0.5 * recommended)
    assert tuple(result.optimum.x.values()) != first and bowl(**result.optimum.x) < 0.1
    assert not result.optimum.confirmed and result.summary()["abandoned"]["mean"] > 0.4
    assert "4 fresh runs there contradict the model" in words(result)


def test_a_plateau_within_its_noise_of_zero_does_not_cost_a_peak_its_curved_link():
    def peak(x):
        return np.exp(-8 * np.square(x - 0.4).sum(1))

    rng = np.random.default_rng(0)
    x, unseen = rng.random((80, 4)).repeat(5, axis=0), rng.random((500, 4))
    runs = rng.normal(peak(x), 0.03)
    chosen, plain = (rsm.Kriging(link=link).fit(x, runs).predict(unseen) for link in ("auto", "identity"))
    assert np.linalg.norm(chosen - peak(unseen)) < 0.75 * np.linalg.norm(plain - peak(unseen))


def test_a_few_equally_replicated_means_are_believed_close_to_zero():
    x = np.linspace(0, 1, 5)
    means = 0.03 + 8 * np.abs(x - 0.5)
    runs = means[:, None] + np.resize([-0.5, 0.5], 30)
    model = rsm.Kriging().fit(np.repeat(x, 30)[:, None], runs.ravel())
    np.testing.assert_allclose(model.predict(x[:, None]), means, atol=2 * 0.5 / np.sqrt(30))
