"""The engine's parts against formulas written out directly."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import approx_fprime

from rsm.model.candidates import Candidate, Joint, weigh
from rsm.model.diagnostics import diagnose, run_chains
from rsm.model.kernels import KERNELS
from rsm.model.noise import Noise
from rsm.model.observations import Observations
from rsm.model.posterior import Posterior
from rsm.model.process import Process
from rsm.model.samplers import SAMPLERS
from rsm.model.sites import Sites, collapse
from rsm.model.trend import TRENDS, Trend


def correlation(kernel, a, b, lengths):
    gaps = np.abs(a[:, None] - b[None]) / lengths
    if kernel == "gaussian":
        return np.exp(-(gaps**2).sum(-1) / 2)
    r = gaps if "product" in kernel else np.linalg.norm(gaps, axis=-1, keepdims=True)
    if "52" in kernel:
        return ((1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r)).prod(-1)
    return ((1 + 3**0.5 * r) * np.exp(-(3**0.5) * r)).prod(-1)


def dense_density(kernel, x, z, noise, basis, parameters):
    d = x.shape[1]
    sigma = np.exp(parameters[d]) * correlation(kernel, x, x, np.exp(parameters[:d])) + np.diag(noise)
    inverse = np.linalg.inv(sigma)
    information = basis.T @ inverse @ basis
    residual = z - basis @ np.linalg.solve(information, basis.T @ inverse @ z)
    prior = stats.norm.logpdf(parameters[:d], np.log(0.5 * d**0.5), 1.25).sum() + stats.norm.logpdf(parameters[d], 0, 2)
    return prior - (np.linalg.slogdet(sigma)[1] + np.linalg.slogdet(information)[1] + residual @ inverse @ residual) / 2


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    x = rng.random((25, 2))
    return x, np.sin(5 * x[:, 0]) + x[:, 1] + 0.1 * rng.standard_normal(25), rng.uniform(0.01, 0.05, 25)


PARAMETERS = np.log([0.3, 0.8, 1.7])


@pytest.mark.parametrize("trend", TRENDS)
@pytest.mark.parametrize("kernel", KERNELS)
def test_density_and_predictions_match_dense_formulas(data, kernel, trend):
    (x, z, noise), points = data, np.random.default_rng(1).random((7, 2))
    terms = Trend(trend, x)
    posterior, basis = Posterior(kernel, x, z, noise, 0, terms), terms(x)
    assert posterior(PARAMETERS) == pytest.approx(dense_density(kernel, x, z, noise, basis, PARAMETERS), abs=1e-6)

    def k(a, b):
        return 1.7 * correlation(kernel, a, b, np.array([0.3, 0.8]))

    system = np.block([[k(x, x) + np.diag(noise), basis], [basis.T, np.zeros((basis.shape[1],) * 2)]])
    right = np.vstack([k(x, points), terms(points).T])
    weights = np.linalg.solve(system, right)
    process, covariance = Process(posterior, PARAMETERS), k(points, points) - right.T @ weights
    np.testing.assert_allclose(process.moments(points), [z @ weights[:25], covariance.diagonal()], atol=1e-7)
    np.testing.assert_allclose(process.covariance(process.project(points)), covariance, atol=1e-7)


@pytest.mark.parametrize("kernel", KERNELS)
def test_gradient_matches_finite_differences(data, kernel):
    posterior, at = Posterior(kernel, *data, 0.5, Trend("linear", data[0])), np.r_[PARAMETERS, 0.4]
    np.testing.assert_allclose(posterior.with_gradient(at)[1], approx_fprime(at, posterior, 1e-6), atol=2e-4)


@pytest.mark.parametrize("trend", TRENDS)
def test_leave_one_out_matches_refitting(data, trend):
    (x, z, noise), terms = data, Trend(trend, data[0])
    error, variance = Process(Posterior("matern52", x, z, noise, 0, terms), PARAMETERS).leave_one_out()
    for i in range(len(z)):
        rest = np.arange(len(z)) != i
        mean, spread = Process(Posterior("matern52", x[rest], z[rest], noise[rest], 0, terms), PARAMETERS).moments(
            x[[i]]
        )
        assert (error[i], variance[i]) == pytest.approx((z[i] - mean[0], spread[0] + noise[i]), abs=1e-7)


@pytest.mark.parametrize("kernel", KERNELS)
def test_joint_draws_and_paths_have_the_conditional_moments(data, kernel):
    process, rng = (
        Process(Posterior(kernel, *data, 0, Trend("constant", data[0])), PARAMETERS),
        np.random.default_rng(2),
    )
    points = np.array([[0.5, 0.5], [0.55, 0.5], [1.1, -0.1], [0.5, 0.5]])
    at, count = process.project(points), 1500
    scale = np.sqrt(at.variance)
    for draws in (process.sample(points, count, rng), np.array([process.path(rng)(points) for _ in range(count)])):
        assert np.abs((draws.mean(0) - at.mean) / scale).max() < 4 / count**0.5
        assert (
            np.abs((np.cov(draws.T) - process.covariance(at)) / np.outer(scale, scale)).max() < 5 * (2 / count) ** 0.5
        )


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_samplers_draw_from_a_known_skewed_distribution(sampler):
    blocks = SAMPLERS[sampler](lambda p: (3 * p - 3 * np.exp(p)).sum(), 3, 500, np.random.default_rng(0))
    draws = np.exp(np.hstack([next(blocks) for _ in range(3)]))  # gamma with shape 3 and mean 1
    error = 4 / diagnose(draws).ess ** 0.5
    assert np.abs(draws.mean((0, 1)) - 1).max() < error * (1 / 3) ** 0.5
    assert np.abs(draws.var((0, 1)) - 1 / 3).max() < error * 2 / 3


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_chains_match_numerical_integration_over_kernels_and_parameters(sampler):
    x = np.linspace(0, 1, 9)[:, None]
    candidates = weigh(collapse(x, np.abs(x[:, 0] - 0.4) * 3 - 1, np.full(9, 0.003)), link="identity")
    seen, grid = (
        candidates[0].seen,
        np.stack(np.meshgrid(np.linspace(-5, 4, 31), np.linspace(-4, 9, 31)), -1).reshape(-1, 2),
    )
    mass = np.exp(
        [
            [dense_density(c.posterior.kernel, x, seen.z, seen.noise, np.ones((9, 1)), p) for p in grid]
            for c in candidates
        ]
    )
    mass /= mass.sum()
    runs = [run_chains(Joint(candidates), sampler, seed) for seed in range(6)]
    chosen, draws = np.concatenate([c.ravel() for c, _ in runs]), np.vstack([p.reshape(-1, 2) for _, p in runs])
    error = 4 / sum(diagnose(p).ess for _, p in runs) ** 0.5
    mean = mass.sum(0) @ grid
    std = np.sqrt(mass.sum(0) @ (grid - mean) ** 2)
    assert len(candidates) > 2
    assert (np.abs(draws.mean(0) - mean) < error * std).all()
    assert (np.abs(draws.std(0) - std) < error * std).all()
    assert np.abs(np.bincount(chosen) / len(chosen) - mass.sum(1)).max() < error / 2


def test_simulation_based_calibration():
    """Parameters drawn from the prior must rank uniformly among the draws that their own data gives."""
    rng, x, noise, ranks = np.random.default_rng(0), np.linspace(0, 1, 10)[:, None], np.full(10, 0.05), []
    sites, trend = Sites(x, noise, noise, np.ones(10)), Trend("constant", x)
    for _ in range(200):
        truth = rng.normal([np.log(0.5), 0], [1.25, 2])
        sigma = np.exp(truth[1]) * correlation("matern52", x, x, np.exp(truth[0])) + np.diag(noise)
        seen = Observations(
            sites, trend, "identity", 0, 1, rng.multivariate_normal(np.zeros(10), sigma), noise, 0, Noise(1)
        )
        posterior = seen.posterior("matern52")
        mode = posterior.mode()
        joint = Joint([Candidate(seen, posterior, mode, posterior.spread_at(mode), 1.0)])
        points = next(SAMPLERS["gibbs"](joint, 2, 25, rng))[:, 4::5].reshape(-1, 2)[:19]
        draws = np.array([joint.locate(point)[1] for point in points])
        heights = [posterior(draw) for draw in draws]
        ranks.append([*(draws < truth).sum(0), np.sum(np.array(heights) < posterior(truth))])
    for column in np.transpose(ranks):
        assert stats.chisquare(np.bincount(column // 4, minlength=5)).pvalue > 0.003


def test_chains_that_disagree_have_not_converged():
    draws = np.random.default_rng(0).standard_normal((4, 500, 2))
    assert diagnose(draws).converged
    assert diagnose(draws).autocorrelation_time == pytest.approx(1, abs=0.25)
    draws[0, :, 1] += 2
    assert not diagnose(draws).converged
