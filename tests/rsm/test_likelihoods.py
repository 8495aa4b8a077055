"""Links, likelihoods and their intervals against quadrature and simulation."""

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import quad

from rsm.model.fitting import fit
from rsm.observe.likelihoods.base import Background, t_interval
from rsm.observe.likelihoods.binary import Binary, Side
from rsm.observe.likelihoods.quasi import Share, Skewed
from rsm.observe.links import Identity, Log, Probit, Softplus
from rsm.observe.sites import collapse

LINKS = [
    Identity(centre=3, scale=2),
    Log(centre=0.3, scale=0.7),
    Log(origin=5, sign=-1, knee=4, scale=0.7),
    Softplus(origin=-1, width=2, scale=1.5),
    Softplus(sign=-1, width=0.5),
    Probit(low=2, high=7, scale=1.5),
]


@pytest.mark.parametrize("link", LINKS, ids=lambda link: link.label)
def test_a_link_its_inverse_and_its_slope_agree(link):
    z = np.linspace(-3, 3, 13)
    np.testing.assert_allclose(link.latent(link.response(z)), z, atol=1e-8)
    slope = (link.response(z + 1e-6) - link.response(z - 1e-6)) / 2e-6
    np.testing.assert_allclose(np.exp(link.log_slope(z)), slope, rtol=1e-4)


@pytest.mark.parametrize("link", LINKS, ids=lambda link: link.label)
def test_moments_and_slopes_match_quadrature(link):
    def expected(function):
        return quad(lambda z: function(link.response(np.array(z))) * stats.norm.pdf(z, 0.4, 0.8), -8, 8, limit=200)[0]

    latent, mean = (np.array([0.4]), np.array([0.64])), expected(lambda y: y)
    np.testing.assert_allclose(
        np.ravel(link.moments(*latent)), [mean, expected(lambda y: (y - mean) ** 2) ** 0.5], rtol=1e-3
    )
    slope = expected(lambda y: np.exp(link.log_slope(link.latent(y))))
    assert link.mean_slope(*latent)[0] == pytest.approx(slope, rel=0.02)


@pytest.mark.parametrize(("likelihood", "replicates"), [(Binary(), 4), (Side(), 1)])
def test_expectation_propagation_matches_importance_sampling(likelihood, replicates):
    rng, x = np.random.default_rng(0), np.repeat(np.linspace(0, 1, 6), replicates)[:, None]
    sites = collapse(x, (x[:, 0] + 0.3 * (replicates > 1) * rng.standard_normal(len(x)) > 0.5).astype(float))
    process = likelihood.observe(sites, likelihood.links(sites)[0]).guide
    placed = process.solver.anchors
    basis = process.structure.basis(sites.frame.features(sites.x), placed)
    prior = process.prior.between(placed, placed) + basis / process.structure.trend.stiffness**2 @ basis.T
    z = rng.multivariate_normal(np.zeros(6), prior, 400_000)
    chance = stats.norm.cdf(likelihood.probits * z)
    weights = (chance**sites.mean * (1 - chance) ** (1 - sites.mean)).prod(1) ** replicates
    mean = np.average(z, axis=0, weights=weights)
    std = np.average((z - mean) ** 2, axis=0, weights=weights) ** 0.5
    found_mean, found_variance = process.at_sites()
    assert np.abs((found_mean - mean) / std).max() < 0.1 and np.abs(found_variance**0.5 / std - 1).max() < 0.2


@pytest.mark.parametrize("likelihood", [Skewed(power=1), Skewed(power=1.5), Skewed(power=2), Share()], ids=str)
def test_the_deviance_is_the_integral_that_defines_it(likelihood):
    integral = quad(lambda t: 2 * (0.2 - t) / likelihood._variance(t), 0.7, 0.2)[0]
    assert likelihood._deviance(np.array(0.2), np.array(0.7)) == pytest.approx(integral)


def test_no_counts_at_all_give_the_poisson_bound():
    found = Skewed(power=1).estimate(np.zeros(10), Background(0.25, 0.5, np.array([0.0, 9.0]), np.zeros(2)))
    assert (found.lower, found.upper) == pytest.approx((0, stats.chi2.ppf(0.975, 2) / 2 / 10), abs=1e-3)


def test_intervals_hold_on_log_normal_runs_where_students_do_not():
    rng, held = np.random.default_rng(0), []
    for _ in range(4):
        x = np.repeat(rng.random((30, 1)), 6, axis=0)
        model = fit(collapse(x, (1 + x[:, 0]) * rng.lognormal(-1.125, 1.5, len(x))))
        for fresh in 1.5 * rng.lognormal(-1.125, 1.5, (100, 10)):
            found, plain = model.estimate(np.array([0.5]), fresh), t_interval(fresh, 0)
            held.append([found.lower < 1.5 < found.upper, plain.lower < 1.5 < plain.upper])
            assert found.lower > 0
    ours, students = np.mean(held, axis=0)
    assert students < 0.8 and ours > 0.95 - 3 * (0.05 * 0.95 / len(held)) ** 0.5 - 0.02  # 4 fits share the tail's error


def test_an_interval_allows_for_a_tail_that_only_the_other_runs_showed():
    """Half of the samples of 20 have none of the rare large runs, and Student's interval then lies too low."""
    rng = np.random.default_rng(0)

    def errors(size):
        return rng.normal(0, 0.5, size) + 10 * (rng.random(size) < 0.03) - 0.3

    x = rng.random((600, 1))
    model = fit(collapse(x, 30 * x[:, 0] - 15 + errors(600)))
    found = [(model.estimate(np.array([0.5]), fresh), t_interval(fresh, 0)) for fresh in errors((300, 20))]
    ours, students = np.mean([[each.lower < 0 < each.upper for each in pair] for pair in found], axis=0)
    assert students < 0.75 and ours > 0.95 - 3 * (0.05 * 0.95 / 300) ** 0.5
