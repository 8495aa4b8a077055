"""The engine's parts against formulas written out directly."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import approx_fprime

from rsm.gp import solvers
from rsm.gp.kernels import KERNELS
from rsm.gp.posterior import Posterior
from rsm.gp.process import Process
from rsm.gp.solvers import Values
from rsm.gp.structure import GEOMETRIES as EVERY_GEOMETRY
from rsm.gp.structure import Frame, Structure
from rsm.gp.trend import Trend
from rsm.model.chains import Joint, diagnose, run_chains
from rsm.model.forms import Options, first_candidate, weigh
from rsm.model.samplers import SAMPLERS
from rsm.observe.likelihoods.base import Observations
from rsm.observe.likelihoods.normal import Normal
from rsm.observe.links import Identity
from rsm.observe.noise import Noise, plain_structure
from rsm.observe.sites import collapse

GEOMETRIES = {name: kind for name, kind in EVERY_GEOMETRY.items() if name != "grouped"}  # see test_choices.py
CUBE = Frame(np.full(2, 0.5), np.ones(2))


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
    return Values(x, np.sin(5 * x[:, 0]) + x[:, 1] + 0.1 * rng.standard_normal(25), rng.uniform(0.01, 0.05, 25))


PARAMETERS = np.log([0.3, 0.8, 1.7])
EXTRAS = {"even": [], "slanted": [1.5, -2], "warped": [1.2, -0.7], "uneven": [1.2, -0.7, 0.5, -0.9]}
POINTS = np.random.default_rng(1).random((7, 2))


def structure_of(kernel="matern52", geometry="even", trend=None):
    structure = Structure(KERNELS[kernel], trend or Trend.weighed(1, CUBE), CUBE, GEOMETRIES[geometry])
    return structure, np.r_[PARAMETERS, EXTRAS[geometry]]


@pytest.fixture(params=["direct", "inducing"])
def solver(request, monkeypatch):
    """With every site an inducing point, the approximation is exact."""
    if request.param == "inducing":
        monkeypatch.setattr(solvers, "MOST_DIRECT", 0)
        monkeypatch.setattr(solvers, "_RESOLVED", 0)


@pytest.mark.parametrize("degree", range(3))
@pytest.mark.parametrize("kernel", KERNELS)
def test_density_and_predictions_match_dense_formulas(data, solver, kernel, degree):
    x, z, noise, _ = data
    structure, _ = structure_of(kernel, trend=Trend.fixed(degree, 2 * x - 1))
    posterior, basis = Posterior(structure, data), structure.trend(2 * x - 1)
    expected = dense_density(kernel, x, z, noise, basis, PARAMETERS) + 3 / 2 * np.log(2 * np.pi)
    assert posterior(PARAMETERS) == pytest.approx(expected, abs=1e-6)

    def k(a, b):
        return 1.7 * correlation(kernel, a, b, np.array([0.3, 0.8]))

    system = np.block([[k(x, x) + np.diag(noise), basis], [basis.T, np.zeros((basis.shape[1],) * 2)]])
    right = np.vstack([k(x, POINTS), structure.trend(2 * POINTS - 1).T])
    weights = np.linalg.solve(system, right)
    process, covariance = posterior.process(PARAMETERS), k(POINTS, POINTS) - right.T @ weights
    np.testing.assert_allclose(process.moments(POINTS), [z @ weights[:25], covariance.diagonal()], atol=2e-6)
    np.testing.assert_allclose(process.covariance(process.project(POINTS)), covariance, atol=2e-6)


def coordinates_and_std(geometry, x):
    u, lengths = x - 0.5, np.array([0.3, 0.8])
    if geometry == "slanted":
        return np.c_[x / lengths, u @ [1.5, -2]], np.ones(len(x))
    origin = -1 / np.expm1([-1.2, 0.7])  # of a logarithm whose slope grows by exp(bend) from 0 to 1
    bent = x if geometry == "even" else np.log(1 - x / origin) / [-1.2, 0.7]
    return bent / lengths, np.exp(u @ [0.5, -0.9]) if geometry == "uneven" else np.ones(len(x))


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_geometries_and_a_weighed_trend_match_one_dense_covariance(data, geometry):
    structure, parameters = structure_of("matern32", geometry, Trend.weighed(2, CUBE, level_std=3))
    both = np.vstack([data.x, POINTS])
    coordinates, std = coordinates_and_std(geometry, both)
    basis = structure.trend(2 * coordinates[:, :2] * [0.3, 0.8] - 1)
    k = 1.7 * np.outer(std, std) * correlation("matern32", coordinates, coordinates, 1)
    k += basis * np.r_[9, [2] * 5] @ basis.T
    sigma, posterior = k[:25, :25] + np.diag(data.noise), Posterior(structure, data)
    density = (
        stats.multivariate_normal(cov=sigma).logpdf(data.z) + stats.norm.logpdf(parameters, *structure.prior).sum()
    )
    assert posterior(parameters) == pytest.approx(density + (25 + len(parameters)) / 2 * np.log(2 * np.pi), abs=1e-6)
    weights = np.linalg.solve(sigma, k[:25, 25:])
    expected = data.z @ weights, (k[25:, 25:] - k[25:, :25] @ weights).diagonal()
    np.testing.assert_allclose(posterior.process(parameters).moments(POINTS), expected, atol=1e-7)


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize("kernel", KERNELS)
def test_gradient_matches_finite_differences(data, kernel, geometry):
    structure, parameters = structure_of(kernel, geometry)
    posterior, at = Posterior(structure, data, 0.5), np.r_[parameters, 0.4]
    np.testing.assert_allclose(posterior.with_gradient(at)[1], approx_fprime(at, posterior, 1e-6), atol=2e-4)


@pytest.mark.parametrize("degree", range(3))
def test_leave_one_out_matches_refitting(data, solver, degree):
    structure, _ = structure_of(trend=Trend.weighed(degree, CUBE))
    process = Process(structure, PARAMETERS, data)
    refits = [Process(structure, PARAMETERS, data.part(np.arange(25) != i)).moments(data.x[[i]]) for i in range(25)]
    np.testing.assert_allclose(process.left_out(), np.hstack(refits), atol=1e-7)
    np.testing.assert_allclose(process.at_sites(), process.moments(data.x), atol=1e-7)


def test_few_inducing_points_give_the_dense_formulas_of_their_model(data, monkeypatch):
    monkeypatch.setattr(solvers, "MOST_DIRECT", 0)
    monkeypatch.setattr(solvers, "_MOST_INDUCING", 6)
    structure, _ = structure_of(trend=Trend.weighed(0, CUBE, level_std=1))
    process = Process(structure, PARAMETERS, data)
    anchors, both = process.solver.anchors.coordinates.T, np.vstack([data.x, POINTS]) / [0.3, 0.8]
    cross = 1.7 * correlation("matern52", anchors, both, 1)
    k = cross.T @ np.linalg.solve(1.7 * correlation("matern52", anchors, anchors, 1), cross) + 1
    np.fill_diagonal(k, 2.7)
    weights = np.linalg.solve(k[:25, :25] + np.diag(data.noise), k[:25, 25:])
    assert len(anchors) == 6
    np.testing.assert_allclose(
        process.moments(POINTS), [data.z @ weights, 2.7 - (k[:25, 25:] * weights).sum(0)], atol=1e-7
    )


@pytest.mark.parametrize(("kernel", "geometry"), list(zip(KERNELS, [*GEOMETRIES, "slanted"], strict=True)))
def test_joint_draws_and_paths_have_the_conditional_moments(data, solver, kernel, geometry):
    process, rng = Process(*structure_of(kernel, geometry), data), np.random.default_rng(2)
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


@pytest.mark.slow
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_chains_match_numerical_integration_over_kernels_and_parameters(sampler):
    x = np.linspace(0, 1, 9)[:, None]
    sites = collapse(x, np.abs(x[:, 0] - 0.4) * 3 - 1, np.full(9, 0.003**0.5))
    candidates = weigh(sites, Normal(), Options(link="identity", trend="constant", even=True), hedge=False)
    _, z, noise, _ = candidates[0].seen.values
    grid = np.stack(np.meshgrid(np.linspace(-5, 4, 31), np.linspace(-4, 9, 31)), -1).reshape(-1, 2)
    kernels = [candidate.posterior.structure.kernel.name for candidate in candidates]
    mass = np.exp([[dense_density(kernel, x, z, noise, np.ones((9, 1)), p) for p in grid] for kernel in kernels])
    mass /= mass.sum()
    runs = [run_chains(Joint(candidates), sampler, seed) for seed in range(6)]
    chosen, draws = (
        np.concatenate([c.ravel() for c, _ in runs]),
        np.vstack([p[..., :2].reshape(-1, 2) for _, p in runs]),
    )
    error = 4 / sum(diagnose(p[..., :2]).ess for _, p in runs) ** 0.5
    mean = mass.sum(0) @ grid
    std = np.sqrt(mass.sum(0) @ (grid - mean) ** 2)
    assert len(candidates) > 2
    assert (np.abs(draws.mean(0) - mean) < error * std).all()
    assert (np.abs(draws.std(0) - std) < error * std).all()
    assert np.abs(np.bincount(chosen) / len(chosen) - mass.sum(1)).max() < error / 2


@pytest.mark.slow
def test_simulation_based_calibration():
    """Parameters drawn from the prior must rank uniformly among the draws that their own data gives."""
    rng, x, noise, ranks = np.random.default_rng(0), np.linspace(0, 1, 10)[:, None], np.full(10, 0.05), []
    sites = collapse(x, noise)
    for _ in range(200):
        truth = rng.normal([np.log(0.5), 0], [1.25, 2])
        sigma = np.exp(truth[1]) * correlation("matern52", x, x, np.exp(truth[0])) + np.diag(noise)
        values = Values(x, rng.multivariate_normal(np.zeros(10), sigma), noise)
        candidate = first_candidate(
            Observations(sites, Normal(), Identity(), values, Noise(1)), plain_structure(sites.frame)
        )
        posterior, joint = candidate.posterior, Joint([candidate])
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
