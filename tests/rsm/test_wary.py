"""The gap must hold where the fitted forms are wrong between the runs."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

import rsm
from rsm.gp import priors
from rsm.gp.process import Process
from rsm.model.fitting import fit
from rsm.model.forms import Options
from rsm.model.wary import HEIGHTS, RoughStructure, chances_of_heights, surprise, wary
from rsm.observe.sites import collapse

ONE_FORM = Options(kernel="gaussian", link="identity", trend="constant", even=True)
POINTS = np.array([[0.3, 0.6], [0.32, 0.6], [0.9, 0.1], [0.5, 0.5]])


def bowl(x):
    return (x[:, 0] - 0.3) ** 2 + (x[:, 1] - 0.6) ** 2


def fitted(mean, std=0.02, sites=30):
    rng = np.random.default_rng(0)
    x = np.repeat(rng.random((sites, 2)), 3, axis=0)
    return fit(collapse(x, mean(x) + rng.normal(0, std, len(x))), options=ONE_FORM)


def covariance(process, first, second, boldness=1, roughness=0):
    """With a wide prior for the constant, which stands for a flat one."""
    r = cdist(first / process.prior.length_scales, second / process.prior.length_scales)
    return process.prior.variance * (boldness * np.exp(-(r**2) / 2) + roughness * np.exp(-r)) + 1e5


def conditional(process, values, points, **change):
    sigma = covariance(process, values.x, values.x, **change) + np.diag(process.multiplier * values.noise)
    cross = covariance(process, points, values.x, **change)
    pull = np.linalg.solve(sigma, cross.T).T
    return pull @ values.z, covariance(process, points, points, **change) - pull @ cross.T


def test_a_roughened_process_and_its_paths_follow_the_textbook_formulas():
    smooth = fitted(bowl).components[0].process
    structure = RoughStructure.of(smooth.structure, boldness=2.5, roughness=0.01)
    rough = Process(structure, smooth.parameters, smooth.values, smooth.multiplier)
    mean, expected = conditional(smooth, smooth.values, POINTS, boldness=2.5, roughness=0.01)
    assert rough.mean(POINTS) == pytest.approx(mean, abs=1e-3)
    assert rough.covariance(rough.project(POINTS)) == pytest.approx(expected, abs=1e-4)
    rng = np.random.default_rng(0)
    draws = np.array([rough.path(rng)(POINTS) for _ in range(2000)])
    contrasts = np.vstack([np.eye(4), [1, -1, 0, 0]])
    variances = np.diag(contrasts @ expected @ contrasts.T)
    assert (draws @ contrasts.T).var(0) == pytest.approx(variances, rel=0.15)  # four standard errors, and the waves'


def test_the_odds_of_a_rough_part_are_its_bayes_factor():
    (component,) = fitted(bowl, std=0.1).components
    process, (x, z, noise, _) = component.process, component.process.values
    unit = covariance(process, x, x, boldness=0, roughness=1)

    def density(height):
        roughness = height**2 / (unit.diagonal().mean() - unit.mean())
        sigma = covariance(process, x, x, roughness=roughness) + np.diag(process.multiplier * noise)
        return stats.multivariate_normal(cov=sigma).pdf(z)

    prior = HEIGHTS**3 * np.exp(-((HEIGHTS / priors.ROUGH_SCALE) ** 2) / 2)
    odds = prior / prior.sum() * list(map(density, HEIGHTS)) / density(0)
    chances = chances_of_heights([component], np.ones(1))
    assert chances[1:] / chances[0] == pytest.approx(odds, rel=1e-3, abs=1e-9)


def test_precise_runs_on_a_smooth_surface_rule_a_rough_part_out():
    precise, noisy = (chances_of_heights(fitted(bowl, std).components, np.ones(1)) for std in (1e-4, 0.2))
    assert precise[0] > 0.99 and noisy[0] < 0.9


def test_the_surprise_is_the_error_of_the_far_third():
    process = fitted(bowl).components[0].process
    far = np.linalg.norm(process.values.x - POINTS[0], axis=1).argsort()[-10:]
    (mean,), ((variance,),) = conditional(process, process.values.part(far), POINTS[:1])
    expected = abs(mean - process.mean(POINTS[:1])[0]) / variance**0.5
    assert surprise(process, POINTS[0]) == pytest.approx(expected, abs=0.01)


def test_a_valley_that_was_a_surprise_makes_others_likelier():
    rng, well = np.random.default_rng(0), np.full(3, 0.2)
    x = np.repeat(np.vstack([rng.random((40, 3)), well + rng.normal(0, 0.04, (10, 3))]), 2, axis=0)
    y = -np.exp(-np.square(x - well).sum(1) / 0.05) + rng.normal(0, 0.02, len(x))
    model, corners = fit(collapse(x, y), options=ONE_FORM), np.array([[1.0, 1, 1], [1, 0, 1], [0, 1, 1]])
    careful = wary(model, well)
    assert (careful.moments(corners)[1] > 1.5 * model.moments(corners)[1]).all()
    assert careful.mean(well[None]) == pytest.approx(model.mean(well[None]), abs=0.02)


def test_a_lone_setting_beyond_a_cliff_has_a_gap():
    a = np.repeat(np.linspace(0, 1, 15), 3)
    y = np.where(a == 1, -1000, a) + np.random.default_rng(0).normal(0, 0.05, len(a))
    best = rsm.fit(pd.DataFrame({"a": a, "y": y}), response="y", goal="minimize").optimum
    assert best.x["a"] > 0.95 and 0 <= best.gap < 1


@pytest.mark.slow
def test_the_gap_holds_beside_a_jump_that_noise_hides(tmp_path):
    def cost(a, b):
        """Lowest at the edge, where it is 0."""
        return 7 * abs(a - 0.47) * (a >= 0.47) + (4 + 10 * (a - 0.3) ** 2) * (a < 0.47) + 10 * (b - 0.3) ** 2

    def simulate(a, b, seed):
        return cost(a, b) + np.random.default_rng(seed).normal(0, 1.6)

    studies = [rsm.Study(simulate, {"a": (0, 1), "b": (0, 1)}, budget=80, seed=seed) for seed in range(12)]
    answers = [study.run(tmp_path / str(k), workers=0, progress=False).optimum for k, study in enumerate(studies)]
    assert sum(cost(**best.x) <= best.gap for best in answers) >= 10  # 95% falls below that once in fifty
    assert np.median([best.gap for best in answers]) < 2 * 1.6
