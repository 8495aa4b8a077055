"""The engine's parts against formulas written out directly."""

import signal
from dataclasses import replace
from itertools import cycle

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import approx_fprime, minimize
from scipy.special import logsumexp

from rsm.gp import loops, solvers
from rsm.gp.detail import Detail
from rsm.gp.frame import Frame
from rsm.gp.kernels import KERNELS
from rsm.gp.posterior import Posterior
from rsm.gp.process import Process
from rsm.gp.solvers import Values
from rsm.gp.structure import Structure
from rsm.gp.threads import one_thread
from rsm.gp.trend import Trend, polynomial
from rsm.model.candidate import Candidate
from rsm.model.chains import Joint, diagnose, run_chains
from rsm.model.samplers import SAMPLERS
from rsm.model.weights import by_evidence
from rsm.observe.likelihoods.base import Observations
from rsm.observe.likelihoods.normal import Normal
from rsm.observe.links import Identity
from rsm.observe.noise import Noise, plain_structure
from rsm.observe.sites import collapse

GEOMETRIES = "even", "slanted", "warped", "uneven"  # for "grouped" see test_choices.py
PLAIN_KERNELS = [name for name, kernel in KERNELS.items() if not kernel.priors]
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
    structure = Structure(KERNELS[kernel], trend or Trend.weighed(1, CUBE), CUBE, geometry)
    return structure, np.r_[PARAMETERS, EXTRAS[geometry], [-1.0] * len(KERNELS[kernel].priors)]


@pytest.fixture(params=["direct", "inducing"])
def solver(request, monkeypatch):
    """With every site an inducing point, the approximation is exact."""
    if request.param == "inducing":
        monkeypatch.setattr(solvers, "MOST_DIRECT", 0)
        monkeypatch.setattr(solvers, "_RESOLVED", 0)


@pytest.mark.parametrize("degree", range(3))
@pytest.mark.parametrize("kernel", PLAIN_KERNELS)
def test_density_and_predictions_match_dense_formulas(data, solver, kernel, degree):
    x, z, noise, _ = data
    structure, _ = structure_of(kernel, trend=Trend.fixed(degree, 2 * x - 1))
    posterior, basis = Posterior(structure, data), polynomial(2 * x - 1, degree)
    expected = dense_density(kernel, x, z, noise, basis, PARAMETERS) + 3 / 2 * np.log(2 * np.pi)
    assert posterior(PARAMETERS) == pytest.approx(expected, abs=1e-6)

    def k(a, b):
        return 1.7 * correlation(kernel, a, b, np.array([0.3, 0.8]))

    system = np.block([[k(x, x) + np.diag(noise), basis], [basis.T, np.zeros((basis.shape[1],) * 2)]])
    right = np.vstack([k(x, POINTS), polynomial(2 * POINTS - 1, degree).T])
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
    basis = polynomial(2 * coordinates[:, :2] * [0.3, 0.8] - 1, 2)
    k = 1.7 * np.outer(std, std) * correlation("matern32", coordinates, coordinates, 1)
    k += basis * np.r_[9, [2] * 5] @ basis.T
    sigma, posterior = k[:25, :25] + np.diag(data.noise), Posterior(structure, data)
    density = (
        stats.multivariate_normal(cov=sigma).logpdf(data.z)
        + stats.norm.logpdf(parameters, structure.layout.mean, structure.layout.std).sum()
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
    np.testing.assert_allclose(posterior.gradient(at), approx_fprime(at, posterior, 1e-6), atol=2e-4)


def detailed(geometry):
    structure, parameters = structure_of(geometry=geometry, trend=Trend.weighed(0, CUBE, level_std=1))
    return replace(structure, detail=0.1), np.r_[parameters, np.log([0.2, 0.15])]


def test_detail_adds_its_own_covariance_to_predictions_and_paths(data, solver):
    (structure, parameters), both = detailed("even"), np.vstack([data.x, POINTS])
    k = 1 + 1.7 * correlation("matern52", both, both, [0.3, 0.8]) + 0.2 * correlation("matern32", both, both, 0.15)
    weights = np.linalg.solve(k[:25, :25] + np.diag(data.noise), k[:25, 25:])
    variance, process = (k[25:, 25:] - k[25:, :25] @ weights).diagonal(), Process(structure, parameters, data)
    np.testing.assert_allclose(process.moments(POINTS), [data.z @ weights, variance], atol=1e-7)
    rng = np.random.default_rng(0)
    draws = np.vstack([process.paths(40, rng)(POINTS)[1:] for _ in range(100)])
    np.testing.assert_allclose(draws.var(0), variance, rtol=5 * (2 / len(draws)) ** 0.5)


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_gradient_with_detail_matches_finite_differences(data, geometry):
    structure, parameters = detailed(geometry)
    posterior, at = Posterior(structure, data, 0.5), np.r_[parameters, 0.4]
    np.testing.assert_allclose(posterior.gradient(at), approx_fprime(at, posterior, 1e-6), atol=2e-4)


def test_a_sum_of_kernels_is_their_weighted_mean(data):
    structure, parameters = structure_of("matern52+exponential")
    covariance, r = structure.covariance(parameters), np.linalg.norm((data.x[:, None] - data.x) / [0.3, 0.8], axis=-1)
    placed, weight = covariance.place(CUBE.features(data.x)), 1 / (1 + np.e)
    expected = (1 - weight) * correlation("matern52", data.x, data.x, [0.3, 0.8]) + weight * np.exp(-r)
    np.testing.assert_allclose(covariance.between(placed, placed), 1.7 * expected, rtol=1e-12)


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_a_climb_ends_as_high_as_a_careful_optimiser(data, geometry):
    posterior = Posterior(structure_of(geometry=geometry)[0], data, 0.5)
    mode = posterior.climb(posterior.start_like({"log_variance": np.zeros(1)}))
    assert mode.density > -minimize(lambda at: -posterior(at), mode.parameters, method="BFGS").fun - 0.5


def test_laplaces_evidence_is_close_to_the_integral(data):
    structure = Structure(KERNELS["matern52"], Trend.weighed(0, CUBE), CUBE)
    posterior, rng = Posterior(structure, data), np.random.default_rng(0)
    mode, normals = posterior.mode(), 1.5 * rng.standard_normal((4000, 3))
    log_weights = [posterior(mode.parameters + mode.spread @ u) + u @ u / 1.5**2 / 2 for u in normals]
    integral = logsumexp(log_weights) - np.log(4000) + np.linalg.slogdet(1.5 * mode.spread)[1]
    assert mode.log_evidence == pytest.approx(integral, abs=0.4)


def test_paths_with_detail_have_the_errors_of_a_predictor_that_ignores_it(data):
    structure = Structure(KERNELS["gaussian"], Trend.weighed(0, CUBE, level_std=1), CUBE)
    process, both, rng = Process(structure, PARAMETERS, data), np.vstack([data.x, POINTS]), np.random.default_rng(0)
    assumed = 1 + 1.7 * correlation("gaussian", both, both, [0.3, 0.8]) + np.diag(np.r_[data.noise, np.zeros(7)])
    errors = np.hstack([-np.linalg.solve(assumed[:25, :25], assumed[:25, 25:]).T, np.eye(7)])
    expected = np.diag(errors @ (assumed + 0.6**2 * correlation("matern32", both, both, 0.5)) @ errors.T)
    draws = np.vstack([process.paths(40, rng, hidden=Detail(0.6**2, 0.5))(POINTS)[1:] for _ in range(100)])
    np.testing.assert_allclose(draws.var(0), expected, rtol=5 * (2 / len(draws)) ** 0.5)
    assert (expected > 1.25 * process.moments(POINTS)[1]).any()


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
    anchors, both = process.solver.anchors.coordinates.T, (np.vstack([data.x, POINTS]) - 0.5) / [0.3, 0.8]
    cross = 1.7 * correlation("matern52", anchors, both, 1)
    k = cross.T @ np.linalg.solve(1.7 * correlation("matern52", anchors, anchors, 1), cross) + 1
    np.fill_diagonal(k, 2.7)
    weights = np.linalg.solve(k[:25, :25] + np.diag(data.noise), k[:25, 25:])
    assert len(anchors) == 6
    np.testing.assert_allclose(
        process.moments(POINTS), [data.z @ weights, 2.7 - (k[:25, 25:] * weights).sum(0)], atol=1e-7
    )


@pytest.mark.parametrize(("kernel", "geometry"), list(zip(KERNELS, cycle(GEOMETRIES), strict=False)))
def test_joint_draws_and_paths_have_the_conditional_moments(data, solver, kernel, geometry):
    process, rng = Process(*structure_of(kernel, geometry), data), np.random.default_rng(2)
    points = np.array([[0.5, 0.5], [0.55, 0.5], [1.1, -0.1], [0.5, 0.5]])
    at, count = process.project(points), 1500
    scale = np.sqrt(at.variance)
    paths = np.vstack([process.paths(count // 50, rng)(points)[1:] for _ in range(50)])
    for draws in (at.mean + process.deviations(at, count, rng), paths):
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
    seen = Normal().observe(sites, Identity())
    candidates = by_evidence([Candidate.first(seen, plain_structure(sites.frame, name)) for name in PLAIN_KERNELS[:3]])
    _, z, noise, _ = candidates[0].seen.values
    grid = np.stack(np.meshgrid(np.linspace(-5, 4, 31), np.linspace(-4, 9, 31)), -1).reshape(-1, 2)
    kernels = [candidate.posterior.structure.kernel.name for candidate in candidates]
    mass = np.exp([[dense_density(kernel, x, z, noise, np.ones((9, 1)), p) for p in grid] for kernel in kernels])
    mass /= mass.sum()
    runs = [run_chains(candidates, sampler, seed)[0][1:3] for seed in range(16)]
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
        candidate = Candidate.first(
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


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
def test_an_interruption_within_compiled_code_stays_an_interruption():
    @one_thread
    def work():
        matrix, ones = np.ones((100, 100)), np.ones(100)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)
        while True:
            loops.scale(matrix, ones, ones)

    loops.scale(np.ones((2, 2)), np.ones(2), np.ones(2))  # compiled before any timer runs
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        for _ in range(10):
            with pytest.raises(KeyboardInterrupt):
                work()
    finally:
        signal.signal(signal.SIGVTALRM, before)
