"""What a prediction says, and what planned runs would add to it, against Monte Carlo and refitting."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import ndtr

from rsm.goals.knowledge import Constraint, Outlook
from rsm.goals.optimise import Optimise
from rsm.gp.process import Process
from rsm.gp.solvers import Values
from rsm.model.ensemble import Ensemble
from rsm.model.fitting import fit
from rsm.model.lookahead import Lookahead
from rsm.model.member import Member
from rsm.observe.sites import collapse

POINTS, DRAWS = np.random.default_rng(1).random((12, 2)), 20_000
EVERY = np.arange(len(POINTS))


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
        "steady hazard": normal + 30 * (rng.random(80) < 0.3),
        "hazard": normal + 30 * (rng.random(80) < x[:, 0] ** 2),
    }
    return fit(collapse(x, runs[kind]))


@pytest.mark.parametrize("kind", ["normal", "skewed", "binary", "cliff"])
def test_chances_and_intervals_match_joint_draws_and_paths(kind):
    model, rng = model_of(kind), np.random.default_rng(2)
    there = model.at(POINTS)
    threshold, (lower, upper) = float(np.median(there.mean)), there.interval(0.8)
    exact, paths = there.sample(DRAWS, rng), np.vstack([model.paths(DRAWS // 20, rng)(POINTS) for _ in range(20)])
    for draws, error in ((exact, 2 / DRAWS**0.5), (paths, 0.03)):  # paths share their waves
        np.testing.assert_allclose(there.chance((None, threshold)), np.mean(draws < threshold, 0), atol=error)
        held = np.mean((lower <= draws) & (draws <= upper), 0)
        np.testing.assert_allclose(held[there.clear & (lower < upper)], 0.8, atol=error + 0.025 * (kind == "cliff"))
    np.testing.assert_allclose(model.mean(POINTS), there.mean)


@pytest.mark.parametrize("kind", ["hazard", "steady hazard"])
def test_a_hazards_moments_match_monte_carlo(kind):
    model = model_of(kind)
    there, draws = model.at(POINTS), model.at(POINTS).sample(DRAWS, np.random.default_rng(2))
    assert model.kind == kind
    assert (np.abs(draws.mean(0) - there.mean) < 0.1 * there.std).all()  # what a nearly straight link may ignore
    np.testing.assert_allclose(draws.std(0), there.std, rtol=0.1)


def test_the_variance_of_a_difference_counts_the_members_disagreement():
    there = model_of("normal").at(POINTS)
    draws = there.sample(DRAWS, np.random.default_rng(2))
    assert len(there.ensemble.members) > 1
    found = Lookahead(there.parts(), 1.0, EVERY, baseline=3).target_variance
    np.testing.assert_allclose(found, (draws - draws[:, [3]]).var(0), rtol=4 * (2 / DRAWS) ** 0.5, atol=1e-9)


def test_planned_runs_leave_the_variance_that_a_refit_has():
    member, planned, counts = model_of("normal").members[0], [2, 7, 2], np.array([1, 3, 2])
    seen, process = member.seen, member.process
    lookahead = Lookahead(Ensemble([member], np.ones(1)).at(POINTS).parts(), 1.0, EVERY)
    lookahead.expect(planned[0])
    lookahead.expect_apart(np.array(planned[1:]), counts[1:])
    x, z, noise, _ = process.values
    noise = np.r_[noise, seen.run_noise(POINTS[planned]) / counts]
    values = Values(np.vstack([x, POINTS[planned]]), np.r_[z, process.mean(POINTS[planned])], noise)
    refit = Member(
        replace(seen, values=values), Process(process.structure, process.parameters, values, process.multiplier)
    )
    np.testing.assert_allclose(lookahead.variance, Ensemble([refit], np.ones(1)).at(POINTS).std ** 2, rtol=1e-5)


@pytest.mark.parametrize("baseline", [None, 3])
@pytest.mark.parametrize("kind", ["normal", "skewed", "hazard"])
def test_the_promised_drop_is_what_one_run_then_gives(kind, baseline):
    lookahead, importance = Lookahead(model_of(kind).at(POINTS).parts(), 2.0, EVERY, baseline), 1.0 + EVERY
    promised, before = lookahead.drop(importance)[5], lookahead.target_variance
    lookahead.expect(5)
    assert promised == pytest.approx(importance @ (before - lookahead.target_variance), rel=1e-6)


def test_a_run_whose_side_of_a_cliff_is_sure_tells_little_of_the_edge():
    points = np.array([[0.76, 0.5], [0.74, 0.55], [0.3, 0.5]])
    (edge,) = model_of("cliff").at(points).edges
    _, beside, sure = Lookahead(edge.parts(), 1.0, np.arange(1)).drop(np.ones(1))
    assert sure < beside / 20


@pytest.mark.parametrize(("kind", "deviations"), [("normal", 1.645), ("binary", 1.645), ("skewed", 2.353)])
def test_a_skewed_constraint_needs_a_wider_margin_to_be_called_met(kind, deviations):
    model = model_of(kind)
    there = model.at(POINTS[:1])
    bound = there.interval(2 * ndtr(deviations) - 1)[1][0]
    assert Constraint(model, (None, bound)).chance(there) == pytest.approx([0.95], abs=1e-3)


def test_best_means_safe_then_trusted_then_feasible_then_the_mean():
    outlook = Outlook(
        mean=np.array([0.0, 1, 2, 3, 4, 5, -1]),
        feasibility=np.array([1, 0.1, 0.1, 0.6, 0.99, 0.96, 1]),
        excess=np.array([0, 2, 1, 0, 0, 0, 0]),
        trusted=np.array([False, True, True, True, True, True, False]),
        safety=np.array([0.8, 1, 1, 1, 1, 1, 0.2]),
    )
    assert Optimise("minimize").order(outlook).tolist() == [4, 5, 3, 2, 1, 0, 6]
    assert Optimise("maximize").order(outlook).tolist() == [5, 4, 3, 2, 1, 0, 6]
