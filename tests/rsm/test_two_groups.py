"""Which runs are the far ones, what kind of gate parts them, and that every finding treats them alike."""

import numpy as np
import pandas as pd
import pytest

import rsm
from rsm.model.gate import Gate
from rsm.observe.sites import collapse


def bowl(a, b):
    return (a - 0.3) ** 2 + (b - 0.6) ** 2


def noise(seed, size, count=None):
    return np.random.default_rng(seed).normal(0, size, count)


def design(sites, runs):
    return np.repeat(rsm.orthogonal_lhs(sites, 2), runs, axis=0).T


@pytest.mark.parametrize("offset", [0, -1000, -3000])
def test_the_ordinary_runs_are_the_many_wherever_zero_lies(offset):
    a, b = design(33, 1)
    y = 1000 - 100 * bowl(a, b) + noise(0, 1, 33)
    y[np.argsort(-a - b)[:2]] = 3.1, 7.4
    result = rsm.fit({"a": a, "b": b, "y": y + offset}, "y", goal="maximize")
    assert np.ptp(result.optimum.interval) < 10 and len(result.model.assess().residuals) == 31


def test_one_bad_level_is_the_cliff():
    settings = [(kind, c, d) for kind in "pqrs" for c in (0.5, 1, 3) for d in (1, 2, 3, 4)]
    table = pd.DataFrame(settings, columns=["kind", "c", "d"])
    good = np.random.default_rng(0).choice([0.91, 0.93, 0.94, 0.95], 48)
    table["score"] = np.where(table.kind == "s", np.where(table.c > 1, 0.32, 0.34), good)
    (far,) = rsm.fit(table, "score", goal="maximize").findings.far_runs
    assert (far.kind, far.count, far.region["kind"]) == ("cliff", 12, ("s", "s"))


def test_a_placeholder_is_left_out_of_the_confirmed_interval_as_it_is_of_predictions():
    a, b = design(17, 2)
    y = 5 + bowl(a, b) + noise(0, 0.01, 34)
    y[20] = 9999
    fresh = {"a": [0.3] * 10, "b": [0.6] * 10, "y": 5 + noise(1, 0.01, 10)}
    result = rsm.fit({"a": a, "b": b, "y": y}, "y", goal="minimize", fresh=fresh)
    assert result.optimum.interval[1] < 5.1 and float(result.predict(result.optimum.x)["upper"]) < 5.1


@pytest.mark.parametrize("d", [2, 10])
@pytest.mark.parametrize("kind", ["sharp", "varying", "steady"])
def test_the_gate_is_of_the_kind_that_made_the_runs(kind, d):
    rng = np.random.default_rng(0)
    x, points = np.repeat(rng.random((100, d)), 2, axis=0), rng.random((500, d))

    def chance(x):
        return {"sharp": 1.0 * (x[:, 0] + x[:, 1] > 1.2), "varying": 0.7 * x[:, 0] ** 2, "steady": 0.15 + 0 * x[:, 0]}[
            kind
        ]

    gate = Gate.fit(collapse(x, 1.0 * (rng.random(len(x)) < chance(x))))
    assert gate.kind == kind
    assert np.abs(gate.ensemble.mean(points) - chance(points)).mean() < 0.13  # a constant would miss by 0.44 and 0.18


def test_a_steep_corner_does_not_blur_the_optimum():
    a, b = design(65, 2)
    y = bowl(a, b) + 30 * np.maximum(a + b - 1.3, 0) * (1.2 + np.sin(25 * a)) + noise(0, 0.01, 130)
    result = rsm.fit({"a": a, "b": b, "y": y}, "y", goal="minimize")
    there = result.predict(result.optimum.x)
    assert float(there["upper"] - there["lower"]) == pytest.approx(np.ptp(result.optimum.interval))
    assert np.ptp(result.optimum.interval) < 0.05


def test_a_lone_setting_beyond_a_cliff_has_a_gap():
    a = np.repeat(np.linspace(0, 1, 15), 3)
    y = np.where(a == 1, -1000, a) + noise(0, 0.05, len(a))
    best = rsm.fit({"a": a, "y": y}, response="y", goal="minimize").optimum
    assert best.x["a"] > 0.95 and 0 <= best.gap < 1


@pytest.mark.slow
def test_the_search_leaves_a_level_that_it_knows_to_be_bad(tmp_path):
    def cost(staff, seed, **x):
        return (330 if staff == 2 else 8 * (staff - 3)) + 30 * sum((v - 0.4) ** 2 for v in x.values()) + noise(seed, 2)

    factors = {"staff": rsm.Factor(2, 8, integer=True)} | {f"x{i}": (0, 1) for i in range(6)}
    searched = rsm.Study(cost, factors, budget=240).run(tmp_path, workers=0, progress=False).runs.staff.values[80:210]
    assert np.mean(searched == 2) < 0.1 and np.mean(searched == 3) > 0.4


def test_without_noise_the_setting_decides_the_group():
    """Far runs that are scattered like chance are still certain, since their replicates repeat them."""
    a, b = design(33, 2)
    y = bowl(a, b) - 50 * (np.arange(66) // 2 % 5 == 0)
    model = rsm.Kriging().fit(np.c_[a, b], y)
    np.testing.assert_allclose(model.predict(np.c_[a, b]), y, atol=1e-3)
