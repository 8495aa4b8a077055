"""Jumps that are too small to leave a gap between the runs."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rsm
from rsm.gp import loops, priors
from rsm.gp.edges import draw_edges
from rsm.gp.frame import Frame

SQUARE = {"a": (0, 1), "b": (0, 1)}
POINTS = np.random.default_rng(9).random((400, 2))


def fee(a, b):
    """Lowest just short of the edge, at 0.0225."""
    return (a - 0.7) ** 2 + (b - 0.6) ** 2 + 0.15 * (a >= 0.55)


def noise(seed):
    return np.random.default_rng(seed).standard_normal()


def words(result):
    return " ".join(str(result).split())


def table(mean, sites=65, std=0.01):
    x = np.repeat(rsm.orthogonal_lhs(sites, 2), 2, axis=0)
    return x, mean(*x.T) + np.random.default_rng(1).normal(0, std, len(x))


def log_bayes_factor(covariance, z, sides, std):
    with_step = stats.multivariate_normal(cov=covariance + std**2 * np.outer(sides, sides))
    return with_step.logpdf(z) - stats.multivariate_normal(cov=covariance).logpdf(z)


@pytest.mark.parametrize("seed", range(3))
def test_a_steps_gain_is_the_ratio_of_two_normal_densities(seed):
    rng = np.random.default_rng(seed)
    root, z, order = rng.normal(size=(9, 9)), rng.normal(size=9), rng.permutation(9)
    covariance = root @ root.T + np.eye(9)
    precision = np.linalg.inv(covariance)
    levels = rng.integers(3, size=9) + 0.5
    expected = [log_bayes_factor(covariance, z, levels - np.isin(range(9), order[:cut]), 2) for cut in range(1, 9)]
    assert loops.step_gains(precision, precision @ z, levels[None], order[None], 1 / 2)[0] == pytest.approx(expected)


def test_along_one_factor_the_edges_and_their_evidence_are_those_of_a_sum_over_all_cuts(monkeypatch):
    monkeypatch.setattr(priors, "EDGE_BEND", 0)
    rng = np.random.default_rng(0)
    x, covariance = np.sort(rng.random(20)), 0.1 * np.eye(20) + 1
    z, precision, frame = (x > 0.5) + rng.normal(0, 0.3, 20), np.linalg.inv(covariance), Frame.around(x[:, None], ())
    edges, log_odds = draw_edges(frame, x[:, None], precision, precision @ z, repeats=False)

    cuts = np.arange(3, 18)
    gains = np.array([log_bayes_factor(covariance, z, (x >= x[cut]) - 0.5, priors.STEP_STD) for cut in cuts])
    masses = np.diff(x)[cuts - 1] / np.ptp(x) * np.exp(gains)
    assert log_odds == pytest.approx(np.log(masses.sum()) - gains.max() + priors.LOG_ODDS_OF_STEP)
    drawn = np.searchsorted(x, frame.centre + frame.width / 2 * edges[:, -2] / edges[:, 0])
    chance = masses.max() / masses.sum()
    assert stats.binomtest(int(np.sum(drawn == cuts[masses.argmax()])), len(drawn), chance).pvalue > 0.001


def test_a_jump_keeps_its_height_and_its_intervals_hold_beside_it(tmp_path):
    model = rsm.Kriging().fit(*table(fee))
    assert np.diff(model.predict([[0.52, 0.6], [0.58, 0.6]])) == pytest.approx(0.132, abs=0.015)
    beside = POINTS * [0.12, 1] + [0.49, 0]
    (lower, upper), truth = model.interval(beside), fee(*beside.T)
    assert np.mean((lower <= truth) & (truth <= upper)) > 0.9
    model.save(tmp_path / "model.nc")
    assert rsm.Kriging.load(tmp_path / "model.nc").predict(beside) == pytest.approx(model.predict(beside))


@pytest.mark.slow
@pytest.mark.parametrize(
    "mean",
    [
        lambda a, b: np.sin(3 * a) + b**2 - 0.3 * (a + 0.5 * b > 0.7),
        lambda a, b: np.sin(3 * a) + b**2 + 0.3 * (a * (b + 0.5) > 0.5),
        lambda a, b: (a - 0.5) ** 2 + b - 0.2 * np.floor(3 * b),
    ],
    ids=["slanted", "curved", "staircase"],
)
def test_other_edges_are_found(mean):
    errors = rsm.Kriging().fit(*table(mean, 129)).predict(POINTS) - mean(*POINTS.T)
    assert np.quantile(np.abs(errors), 0.9) < 0.015


@pytest.mark.slow
@pytest.mark.parametrize("mean", [lambda a, b: np.abs(a - 0.5) + (b - 0.4) ** 2, lambda a, b: np.cos(6 * a) * (1 + b)])
def test_no_jump_is_reported_where_there_is_none(mean):
    x, y = table(mean)
    assert "jump" not in words(rsm.fit(pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y}), "y", goal="minimize"))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_study_ends_at_the_foot_of_a_jump_and_prints_a_setting_on_that_side(tmp_path, seed):
    study = rsm.Study(lambda a, b, seed: fee(a, b) + 0.02 * noise(seed), SQUARE, budget=100, seed=seed)
    result = study.run(tmp_path, workers=0, progress=False)
    assert fee(**result.optimum.x) - 0.0225 < 0.005
    assert "by about 0.1" in words(result)
    printed = str(result).splitlines()[1].replace("(", "").split()
    assert float(printed[1]) < 0.55 and float(printed[4]) < 0.55
    assert fee(**result.worst.x) == pytest.approx(fee(0, 0), abs=0.02)


@pytest.mark.slow
def test_a_constraint_that_jumps_is_met_from_the_right_side(tmp_path):
    def simulate(a, b, seed):
        return {"cost": a + (b - 0.5) ** 2, "service": 0.5 * a + 0.2 * b + 0.2 * (a > 0.4) + 0.01 * noise(seed)}

    study = rsm.Study(simulate, SQUARE, response="cost", constraints={"service": (0.42, None)}, budget=80)
    result = study.run(tmp_path, workers=0, progress=False)
    assert 0.4 < result.optimum.x["a"] < 0.41
    assert "service by about 0.2" in words(result)


@pytest.mark.slow
def test_the_worst_settings_interval_reaches_a_steep_corner_whose_foot_a_run_has_seen(tmp_path):
    def mean(a, b):
        return (a - 0.3) ** 2 + (b - 0.4) ** 2 + 3 * (a * b) ** 4

    held = []
    for seed in range(10):
        study = rsm.Study(lambda a, b, seed: mean(a, b) + 0.02 * noise(seed), SQUARE, budget=60, seed=seed)
        result = study.run(tmp_path / str(seed), workers=0, progress=False)
        if (result.runs.a * result.runs.b).max() > 0.65:  # where a sixth of the corner's height shows
            held.append(result.worst.interval[0] <= mean(**result.worst.x) <= result.worst.interval[1])
    assert len(held) >= 4 and sum(held) >= len(held) - 1
