"""The planner's belief against Monte Carlo, and against a model that has seen the planned runs."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import ndtr

from rsm.goals.knowledge import Constraint, Outlook
from rsm.goals.optimise import Optimise
from rsm.gp.process import Process
from rsm.gp.solvers import Values
from rsm.model.components import Component
from rsm.model.fitting import fit
from rsm.model.mixture import Mixture
from rsm.observe.sites import collapse

POINTS = np.random.default_rng(1).random((12, 2))
DRAWS = 40_000


def model_of(kind):
    rng = np.random.default_rng(0)
    x = np.repeat(rng.random((20, 2)), 4, axis=0)
    mean = np.sin(4 * x[:, 0]) + x[:, 1]
    normal = mean + rng.normal(0, 0.3, 80)
    runs = {
        "normal": normal,
        "skewed": np.exp(mean) * rng.exponential(size=80),
        "binary": (normal > 0.9).astype(float),
        "cliff": np.where(x[:, 0] > 0.75, 1e6, normal),
        "hazard": normal + 30 * (rng.random(80) < 0.3),
    }
    return fit(collapse(x, runs[kind]))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("kind", ["normal", "skewed", "binary"])
def test_improvement_and_probability_match_monte_carlo(kind, sign):
    model = model_of(kind)
    belief, draws = model.belief(POINTS), model.sample(POINTS, DRAWS, np.random.default_rng(2))
    threshold = float(np.median(belief.mean))
    gains = np.maximum(sign * (threshold - draws), 0)
    allowed = 4 * gains.std(0) / DRAWS**0.5 + 0.02 * gains.mean(0) + 1e-5  # the second term is for the quadrature
    assert (np.abs(belief.improvement(sign, threshold) - gains.mean(0)) < allowed).all()
    np.testing.assert_allclose(belief.between((None, threshold)), np.mean(draws < threshold, 0), atol=2 / DRAWS**0.5)


def test_improvement_over_an_uncertain_incumbent_matches_monte_carlo():
    model = model_of("normal")
    belief, draws = model.belief(POINTS), model.sample(POINTS, DRAWS, np.random.default_rng(2))
    belief.measure_from(3)
    gains = np.maximum(draws[:, [3]] - draws, 0)
    assert (np.abs(belief.improvement(1, belief.mean[3]) - gains.mean(0)) < 4 * gains.std(0) / DRAWS**0.5 + 1e-4).all()


@pytest.mark.parametrize("kind", ["cliff", "hazard"])
def test_two_regimes_improvement_matches_monte_carlo(kind):
    model = model_of(kind)
    belief, draws = model.belief(POINTS), model.sample(POINTS, DRAWS, np.random.default_rng(2))
    threshold = float(np.median(belief.mean))
    gains = np.maximum(threshold - draws, 0).mean(0)
    assert model.name == kind
    np.testing.assert_allclose(belief.improvement(1, threshold), gains, atol=0.1 * gains.max())  # a normal stand-in


@pytest.mark.parametrize("kind", ["normal", "skewed", "binary"])
def test_planned_runs_leave_the_variance_that_a_refit_has(kind):
    model = model_of(kind)
    belief, planned, counts = model.belief(POINTS), [2, 7, 2], np.array([1, 3, 2])
    before = belief.variance()
    for index, count in zip(planned, counts, strict=True):
        belief.expect(index, count)
    components = []
    for component in model.components:
        seen, process = component.seen, component.process
        believed = process.mean(POINTS[planned])
        noise = component.run_variance(seen.run_noise(POINTS[planned]), believed) / counts
        x, z, old_noise, _ = process.values
        values = Values(
            np.vstack([x, POINTS[planned]]), np.r_[z, believed], np.r_[process.multiplier * old_noise, noise]
        )
        components.append(
            Component(replace(seen, values=values), Process(process.structure, process.parameters, values))
        )
    refit = Mixture(components, model.weights).belief(POINTS)
    np.testing.assert_allclose(belief.variance(), refit.variance(), rtol=1e-5)
    assert (belief.variance() < before).all()


@pytest.mark.parametrize(("kind", "deviations"), [("normal", 1.645), ("binary", 1.645), ("skewed", 2.353)])
def test_a_skewed_constraint_needs_a_wider_margin_to_be_called_met(kind, deviations):
    constraint = Constraint(model_of(kind), (None, 1))
    np.testing.assert_allclose(constraint.chance(ndtr([-np.inf, 0, deviations, np.inf])), [0, 0.5, 0.95, 1], atol=1e-3)


def test_the_integrated_drop_is_what_one_run_then_gives():
    belief = model_of("normal").belief(POINTS, references=12)
    promised, before = belief.integrated_drop(np.ones(12))[5], belief.variance()
    belief.expect(5, 1)
    assert promised == pytest.approx(np.mean(before - belief.variance()))


def test_best_means_trusted_then_feasible_then_the_mean():
    outlook = Outlook(
        mean=np.array([0.0, 1, 2, 3, 4, 5]),
        feasibility=np.array([1, 0.1, 0.1, 0.6, 0.99, 0.96]),
        excess=np.array([0, 2, 1, 0, 0, 0]),
        trusted=np.array([False, True, True, True, True, True]),
    )
    assert Optimise("minimize").order(outlook).tolist() == [4, 5, 3, 2, 1, 0]
    assert Optimise("maximize").order(outlook).tolist() == [5, 4, 3, 2, 1, 0]
