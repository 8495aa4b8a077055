"""Rules between factors: how they are read, how their region is filled, and what studies find under them."""

import itertools

import numpy as np
import pytest
from scipy import stats
from scipy.spatial import KDTree

import rsm
from rsm.space.search import Lines
from rsm.space.space import Space
from rsm.study.store import Store

UNIT = (0, 1)
DIGIT = rsm.Factor(0, 9, integer=True)
MIXED = {"a": (-1, 2), "n": DIGIT, "kind": rsm.Choice(["x", "y", "z"]), "on": rsm.Choice([False, True]), "cap": 1.5}


def noise(seed, std):
    return np.random.default_rng(seed).normal(0, std)


def run(directory, *arguments, **options):
    return rsm.Study(*arguments, **options).run(directory, workers=0, progress=False)


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("a + n / 4 <= cap", lambda a, n, **_: a + n / 4 <= 1.5),
        ("0 < a < n - 3 <= 4", lambda a, n, **_: 0 < a < n - 3 <= 4),
        ("not (a > 0 and n >= 5)", lambda a, n, **_: not (a > 0 and n >= 5)),
        ("kind == 'x' or -a ** 2 > -0.3", lambda a, kind, **_: kind == "x" or a**2 < 0.3),
        ("kind not in ['x', 'z'] or n in (1, 2)", lambda n, kind, **_: kind == "y" or n in (1, 2)),
        ("not on or n % 3 == 0", lambda n, on, **_: not on or n % 3 == 0),
        ("(a > 0) + (n > 4) + on <= 1", lambda a, n, on, **_: (a > 0) + (n > 4) + on <= 1),
        ("log(a) < min(n, 0.2, abs(a))", lambda a, n, **_: a > 0 and np.log(a) < min(n, 0.2)),
        ("n // 2 != 2\nand `a` > 0", lambda a, n, **_: n // 2 != 2 and a > 0),
    ],
)
def test_a_rule_means_what_python_would_and_no_point_breaks_it(text, holds):
    space, rng = Space(MIXED, [text]), np.random.default_rng(0)
    anywhere = space.scattered(rng.random((500, 4)))
    assert space.allows(anywhere).tolist() == [holds(**space.settings(point)) for point in anywhere]
    design = space.design(20, 0)
    made = [design, space.sample(64, rng), space.snap(anywhere), space.neighbours(design, 0.3, 9, rng)]
    assert all(holds(**space.settings(point)) for point in np.vstack([*made, Lines(space, design[0]).points]))


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("a + n > 20", "no setting was found"),
        (["a > 1", "a < 0.5"], "no setting was found"),
        ("n + n == 7", "no setting was found"),
        ("cap > 2", "fixed values break"),
        ("wait < 3", "names 'wait', which is no factor"),
        ("1 < 2", "names no factor"),
        ("kind == x", "names 'x'"),
        ("kind == 'w'", "not one of its levels"),
        ("kind < 'y'", "arithmetic on text"),
        ("a + n", "no comparison"),
        ("a = 1", "cannot be read"),
        ("a * a == 1", "must be linear"),
        ("a.real > 0", "not arithmetic"),
        ("[a for a in (1, 2)] == 1", "not arithmetic"),
        ("9 ** 9 ** 9 ** 9 < a", "no setting was found"),
        ("-" * 500 + "a < 1", "nested past"),
        ("a" + " + a" * 600 + " < 1", "past the limit"),
        (lambda a: a > 0, "a rule is text"),
    ],
)
def test_bad_rules_are_refused_before_any_run(rule, cause):
    with pytest.raises(rsm.InputError, match=cause):
        rsm.Study(None, MIXED, where=rule, budget=100)


def test_a_start_must_keep_to_the_rules_but_not_to_the_last_bit():
    square = {"a": UNIT, "b": UNIT}
    rsm.Study(None, square, where="a + b <= 0.3", start={"a": 0.1, "b": 0.2}, budget=50)
    with pytest.raises(rsm.InputError, match="start breaks the rule"):
        rsm.Study(None, square, where="a + b <= 0.3", start={"a": 0.1, "b": 0.21}, budget=50)


def test_a_stored_rule_that_would_run_code_does_not(tmp_path):
    rsm.Study(None, {"a": UNIT, "b": UNIT}, where="a < b", budget=20).ask(tmp_path)
    definition, _ = Store(tmp_path).definition()
    definition["problem"]["where"] = [f"a < len(str(open({str(tmp_path / 'ran')!r}, 'w')))"]
    Store(tmp_path).redefine(definition)
    with pytest.raises(rsm.InputError, match="not arithmetic"):
        rsm.load(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("d", "joint", "end", "marginal"),
    [
        (3, " + ", " == 1", lambda i: stats.beta(1, 2)),
        (8, " + ", " == 1", lambda i: stats.beta(1, 7)),
        (7, " + ", " <= 1", lambda i: stats.beta(1, 7)),  # a 5,040th of the box
        (8, " < ", "", lambda i: stats.beta(i + 1, 8 - i)),  # a 40,320th
    ],
)
def test_small_regions_are_filled_evenly(d, joint, end, marginal):
    names = [f"x{i}" for i in range(d)]
    space = Space(dict.fromkeys(names, UNIT), joint.join(names) + end)
    sample, design = space.sample(2048, np.random.default_rng(0)), space.design(40, 0)
    for i in range(d):  # the walkers are worth some 400 independent points; both bounds are the 1% level
        assert stats.kstest(sample[:, i], marginal(i).cdf).statistic < 1.63 / 400**0.5
        assert stats.kstest(design[:, i], marginal(i).cdf).statistic < 1.63 / 40**0.5
    assert KDTree(design).query(sample)[0].mean() < KDTree(sample[:40]).query(sample)[0].mean()


def test_whole_numbers_keep_to_an_equality():
    names = list("abcdefg")
    space, rng = Space(dict.fromkeys(names, DIGIT), " + ".join(names) + " == 20"), np.random.default_rng(0)
    design = space.design(30, 0)
    settings = space.nearest(np.vstack([design, space.neighbours(design, 0.2, 10, rng)]))
    assert (settings.sum(1) == 20).all() and len(np.unique(settings, axis=0)) > 100


@pytest.mark.parametrize("target", [(0.2, 0.5, 0.3), (0.7, 0.5, -0.3)], ids=["inside", "on a face"])
def test_a_mixture_whose_optimum_is_known(tmp_path, target):
    def simulate(a, b, c, seed):
        assert min(a, b, c) >= 0 and abs(a + b + c - 1) < 1e-12
        return np.square(np.subtract((a, b, c), target)).sum() + noise(seed, 0.01)

    result = run(tmp_path, simulate, dict.fromkeys("abc", UNIT), where="a + b + c == 1", budget=70)
    assert (result.runs["status"] == "ok").all()
    assert list(result.optimum.x.values()) == pytest.approx(target if target[2] > 0 else (0.6, 0.4, 0), abs=0.04)
    corner = np.eye(3)[np.argmin(target)]
    assert list(result.worst.x.values()) == pytest.approx(corner, abs=0.02)
    shape, path = result.canonical(), result.ridge()
    assert shape.kind == "minimum" and shape.eigenvectors.shape == (3, 2)
    np.testing.assert_allclose(path["x"].sum("factor"), 1)
    assert path["within_bounds"].all() and (path["x"] >= 0).all() and "meaning" in path.attrs
    grid = result.surface("a", "b", points=11)
    np.testing.assert_array_equal(np.isnan(grid["mean"]), grid["a"] + grid["b"] > 1 + 1e-9)
    assert sum(result.compare({"a": 0.9}).x.values()) == pytest.approx(1)


def inventory(s, S, seed, days=300):
    """The daily cost of an (s, S) policy with instant deliveries and Poisson demand."""
    stock, cost = S, 0.0
    for demand in np.random.default_rng(seed).poisson(4, days).tolist():
        stock -= demand
        cost += max(stock, 0) + 6 * max(-stock, 0) + 24 * (stock <= s)
        stock = S if stock <= s else stock
    return cost / days


def exact_cost(s, S):
    """From the stationary distribution of the stock at the start of a day."""
    stocks, demand = np.arange(s + 1, S + 1), np.arange(40)
    left, chances = stocks[:, None] - demand, stats.poisson(4).pmf(demand)
    moves = ((np.where(left <= s, S, left)[:, :, None] == stocks) * chances[:, None]).sum(1)
    costs = (np.maximum(left, 0) + 6 * np.maximum(-left, 0) + 24 * (left <= s)) @ chances
    return np.linalg.matrix_power(moves, 512)[0] @ costs


def test_an_inventory_policy_against_brute_force(tmp_path):
    factors = {"s": rsm.Factor(-5, 20, integer=True), "S": rsm.Factor(0, 30, integer=True)}
    result = run(tmp_path, inventory, factors, where="s < S", common_seeds=True, budget=100)
    costs = {(s, S): exact_cost(s, S) for s, S in itertools.product(range(-5, 21), range(31)) if s < S}
    assert (result.runs["s"] < result.runs["S"]).all()
    assert costs[tuple(result.optimum.x.values())] < 1.01 * min(costs.values())
    assert result.worst.x["s"] < result.worst.x["S"]
    ranking = result.ranking()
    assert (ranking["s"] < ranking["S"]).all() and ranking["probability_best"].sum() == pytest.approx(1, abs=0.01)


@pytest.mark.slow
def test_many_factors_keep_to_their_rules_and_end_on_the_edge(tmp_path):
    names = [f"x{i}" for i in range(7)]

    def simulate(kind, seed, **x):
        return np.square(np.subtract(list(x.values()), 0.5)).sum() + 0.3 * (kind != "b") + noise(seed, 0.01)

    factors = dict.fromkeys(names, UNIT) | {"kind": rsm.Choice(list("abc"))}
    result = run(tmp_path, simulate, factors, where=" + ".join(names) + " <= 2.1", budget=220)
    assert (sum(result.runs[name] for name in names) <= 2.1 + 1e-12).all()
    x = result.fresh.recommendation.x
    assert simulate(**x, seed=0) - simulate("b", 0, **dict.fromkeys(names, 0.3)) < 0.03


def test_sobol_indices_under_a_rule():
    """Under a < b, y = a + c has the variance 1/18 + 1/12. Knowing b tells that a is about b / 2."""
    space = Space(dict.fromkeys("abc", UNIT), "a < b")
    a, b, c = space.design(40, 0).T
    table = {"a": a, "b": b, "c": c, "y": a + c}
    result = rsm.fit(table, "y", factors=dict.fromkeys("abc", UNIT), where="a < b")
    indices = result.sobol()
    assert indices["first_order"].values == pytest.approx([0.4, 0.1, 0.6], abs=0.04)
    assert indices["total"].values[[0, 2]] == pytest.approx([0.4, 0.6], abs=0.04) and "rule" in indices.attrs["meaning"]
    assert result.sobol({"c": (0.45, 0.55)})["total"].values[[0, 2]] == pytest.approx([0.985, 0.015], abs=0.06)
    assert "allowed settings" in str(result)
