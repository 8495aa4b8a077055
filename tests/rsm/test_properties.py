"""What must hold of the findings whatever the runs, on tables that are drawn at random."""

import numpy as np
import pandas as pd
import pytest

import rsm

SEEDS = range(4)
NAMES = ["a", "b", "c"]


def table(seed):
    """A bowl in two factors and a slope in a third, with one of several kinds of noise and accident."""
    rng = np.random.default_rng(seed)
    x = np.repeat(rsm.orthogonal_lhs(33, 3, seed=seed), 2, axis=0)
    mean = rng.uniform(1, 4, 2) @ np.square(x[:, :2] - rng.uniform(0.3, 0.7, 2)).T + 0.3 * x[:, 2]
    y = [
        mean + rng.normal(0, 0.03, len(x)),
        (1 + 3 * mean) * rng.lognormal(0, 0.08, len(x)),
        np.where(x[:, 0] + x[:, 1] > 1.5, 500, mean + rng.normal(0, 0.03, len(x))),
        mean - 40 + (0.02 + 0.1 * x[:, 0]) * rng.standard_normal(len(x)),
    ][seed % 4]
    return pd.DataFrame(x, columns=NAMES).assign(y=y)


def fitted(runs, goal="minimize"):
    return rsm.fit(runs, "y", goal=goal)


@pytest.fixture(scope="module", params=SEEDS)
def case(request):
    runs = table(request.param)
    return runs, fitted(runs)


def assert_alike(first, second, unit=1.0):
    """Each answer does as well under the other's model, and the figures agree to within their sampling error."""
    one, other = first.optimum, second.optimum
    assert abs(first.compare(other.x).difference) < 0.5 * one.gap + 1e-3
    there = second.predict(one.x)
    assert float(there["mean"]) / unit == pytest.approx(one.mean, abs=0.5 * one.standard_error)
    assert float(there["upper"] - there["lower"]) / abs(unit) == pytest.approx(np.ptp(one.interval), rel=0.3)
    assert 1 / 2 < other.gap / abs(unit) / one.gap < 2  # a tail's quantile, from few draws of few members
    shares, others = first.sobol(), second.sobol().sel(factor=NAMES)
    assert (abs(shares["total"] - others["total"]) <= shares["total_upper"] - shares["total_lower"] + 0.01).all()


@pytest.mark.parametrize("unit", [1e-7, -1, -3e5])
def test_scaling_or_negating_the_response_changes_only_its_units(case, unit):
    runs, result = case
    assert_alike(result, fitted(runs.assign(y=unit * runs.y), "minimize" if unit > 0 else "maximize"), unit)


def test_the_order_of_the_factors_changes_nothing(case):
    runs, result = case
    assert_alike(result, fitted(runs[["c", "a", "y", "b"]]))


def test_the_order_of_the_runs_changes_nothing_to_the_last_bit(case):
    runs, result = case
    assert fitted(runs.sample(frac=1, random_state=0)).optimum == result.optimum


def test_scaling_a_factor_changes_only_its_units(case):
    runs, result = case
    best = fitted(runs.assign(a=1000 * runs.a - 7)).optimum
    assert abs(result.compare(best.x | {"a": (best.x["a"] + 7) / 1000}).difference) < 0.5 * result.optimum.gap + 1e-3


def test_every_output_agrees_with_every_other(case):
    _, result = case
    best, point = result.optimum, pd.DataFrame([result.optimum.x])
    there = result.predict(best.x)
    assert [float(there[name]) for name in ("mean", "lower", "upper")] == pytest.approx([best.mean, *best.interval])
    assert np.ravel(result.model.predict(point, return_std=True)) == pytest.approx([best.mean, best.standard_error])
    assert result.model.predict(point) == pytest.approx([best.mean])
    assert np.ravel(result.model.interval(point)) == pytest.approx(best.interval)
    draws = result.model.sample(point, 4000)
    assert np.mean((best.interval[0] < draws) & (draws < best.interval[1])) == pytest.approx(0.95, abs=0.015)
    rival = result.compare(result.rivals.x)
    assert -rival.interval[0] <= 1.2 * best.gap  # no one setting is likelier to win by so much than any at all
    assert result.worst.mean >= float(result.surface("a", "b", points=9)["mean"].max()) - result.worst.standard_error


@pytest.mark.parametrize("wild", [1e6, -1e6])
def test_one_more_wild_run_hides_nothing(case, wild):
    runs, result = case
    spoiled = fitted(pd.concat([runs, pd.DataFrame([{"a": 0.03, "b": 0.06, "c": 0.9, "y": wild}])], ignore_index=True))
    assert abs(result.compare(spoiled.optimum.x).difference) < result.optimum.gap + 1e-3
    assert np.ptp(spoiled.optimum.interval) < 2 * np.ptp(result.optimum.interval)
    assert not spoiled.summary()["no_effect"] and f"{wild:.4g}" in str(spoiled)
