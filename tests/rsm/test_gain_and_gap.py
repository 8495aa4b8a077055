"""How much better the answer is than today's settings, and how much better it could still be."""

import numpy as np
import pytest
from scipy import stats

import rsm
from rsm.goals.contenders import Scrutiny, contenders
from rsm.goals.knowledge import Constraint, Knowledge
from rsm.model.failures import Failures
from rsm.model.fitting import fit
from rsm.observe.sites import collapse
from rsm.space.space import Space

SQUARE = {"a": (0, 1), "b": (0, 1)}
TODAY = {"a": 0.9, "b": 0.1}


def mean(a, b):
    return (a - 0.3) ** 2 + (b - 0.6) ** 2


def bowl(a, b, seed):
    return mean(a, b) + (0.02 + 0.05 * a) * np.random.default_rng(seed).normal() + 0.01 * np.sin(seed * (a + 1))


def run(directory, simulate=bowl, factors=SQUARE, **options):
    return rsm.Study(simulate, factors, **{"budget": 100} | options).run(directory, workers=0, progress=False)


def words(result):
    return " ".join(str(result).split())


@pytest.mark.slow
@pytest.mark.parametrize("sign", [1, -1])
def test_the_gain_on_common_seeds_is_the_paired_t_interval(tmp_path, sign):
    goal = "minimize" if sign > 0 else "maximize"
    result = run(tmp_path, lambda a, b, seed: sign * bowl(a, b, seed), goal=goal, start=TODAY, common_seeds=True)
    runs, gain = result.runs.to_dataframe(), result.optimum.gain
    assert len(runs) == 100 and runs.iloc[0][["a", "b"]].to_dict() == TODAY == gain.x
    today, answer = (part.set_index("seed")["response"] for part in (runs[-5:], runs[-15:-5]))
    differences = (today - answer).dropna()
    assert gain.runs == len(differences) == 5 and gain.probability_worse > 0.99
    assert gain.interval == pytest.approx(stats.t.interval(0.95, 4, differences.mean(), differences.sem()))
    assert f"beats today's settings by {abs(gain.difference):.3f}" in words(result)
    assert result.summary()["optimum"]["gain"]["runs"] == 5


def test_without_common_seeds_every_run_has_its_own(tmp_path):
    result = run(tmp_path, start=TODAY)
    runs, best = result.runs.to_dataframe(), result.optimum
    assert runs["seed"].is_unique and best.gain.difference == pytest.approx(runs["response"][-5:].mean() - best.mean)
    assert best.gain.interval[0] < mean(**TODAY) - mean(**best.x) < best.gain.interval[1]


@pytest.mark.slow
def test_studies_that_see_only_noise_claim_no_gain(tmp_path):
    def noise(a, b, seed):
        return np.random.default_rng([seed, int(1e9 * a), int(1e9 * b)]).normal()

    results = [
        run(tmp_path / str(k), noise, budget=40, seed=k, start=TODAY, common_seeds=k % 2 == 0) for k in range(12)
    ]
    claims = [result.optimum.gain.interval[0] > 0 for result in results]
    assert sum(claims) <= 1  # each has a chance of 2.5%
    assert "No effect" in words(results[0]) and "beats" not in words(results[0])


def test_one_run_at_each_gives_the_gain_where_there_is_no_noise(tmp_path):
    best = run(tmp_path, lambda a, b, seed: mean(a, b), budget=40, start=TODAY).optimum
    assert (best.gain.runs, best.gain.difference) == (1, pytest.approx(mean(**TODAY) - mean(**best.x)))


def test_a_start_that_is_the_answer_gains_nothing(tmp_path):
    factors = {"a": rsm.Factor(0, 3, integer=True), "b": rsm.Factor(0, 3, integer=True)}
    result = run(tmp_path, factors=factors, budget=60, start={"a": 0, "b": 1})
    assert result.optimum.gain.interval == (0, 0) and "the same as with today's" in words(result)


def test_a_start_given_after_the_study_is_compared_by_the_model(tmp_path):
    run(tmp_path, budget=40)
    result = run(tmp_path, budget=40, start=TODAY)
    assert result.optimum.gain == result.compare(TODAY) and "from the model alone" in words(result)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"start": {"a": 0.5}}, "a value of 'n'"),
        ({"start": {"a": 2, "n": 1}}, "'a' from 0 to 1, got 2"),
        ({"start": {"a": np.nan, "n": 1}}, "got nan"),
        ({"start": {"a": 0, "n": 1.5}}, "whole number"),
        ({"start": {"a": 0, "n": 1, "c": 1}}, "'c', which is no factor"),
        ({"start": [0, 1]}, "must map each factor"),
        ({"tolerance": 0}, "positive number"),
        ({"tolerance": 1, "goal": "explore"}, "minimize or maximize"),
        ({"common_seeds": "no"}, "common_seeds"),
    ],
)
def test_bad_options_are_refused_with_their_cause(options, cause):
    with pytest.raises(rsm.InputError, match=cause):
        rsm.Study(None, {"a": (0, 1), "n": rsm.Factor(1, 5, integer=True)}, budget=50, **options)


@pytest.mark.parametrize("constrained", [False, True])
def test_the_gap_matches_exact_draws_on_a_grid(constrained):
    rng = np.random.default_rng(0)
    x = np.repeat(rng.random((25, 2)), 2, axis=0)
    objective = fit(collapse(x, mean(*x.T) + rng.normal(0, 0.1, 50)))
    constraints = [Constraint(fit(collapse(x, x[:, 0] + rng.normal(0, 0.1, 50))), (0.6, None))] * constrained
    knowledge = Knowledge(Space(SQUARE), objective, constraints, Failures(), False)
    point = np.array([0.7, 0.5])
    grid = np.vstack([point, np.dstack(np.mgrid[0:1:31j, 0:1:31j]).reshape(-1, 2)])
    draws = objective.at(grid).sample(2000, rng)
    allowed = constraints[0].model.at(grid).sample(2000, rng) >= 0.6 if constrained else True
    regrets = draws[:, 0] - np.where(allowed, draws, np.inf).min(1)
    gap = contenders(knowledge, 1, point, Scrutiny(400, (0.2, 0.08, 0.03), hidden=False), rng).gap
    assert 0.91 < np.mean(regrets <= gap) < 0.99  # three standard errors of its draws, and the grid's coarseness


@pytest.mark.slow
def test_a_tolerance_stops_the_search_and_a_tighter_one_goes_on(tmp_path):
    loose = run(tmp_path, budget=300, tolerance=0.02)
    assert loose.stop_reason == "the gap came within the tolerance" and loose.runs.sizes["run"] < 150
    assert loose.optimum.runs == 30 and mean(**loose.optimum.x) <= loose.optimum.gap <= 0.03  # worked out anew
    assert f"is better by more than {loose.optimum.gap:.3g}" in words(loose)
    assert run(tmp_path, budget=300, tolerance=0.05).runs.sizes["run"] == loose.runs.sizes["run"]
    tight = run(tmp_path, budget=300, tolerance=1e-7)
    assert (tight.stop_reason, tight.runs.sizes["run"]) == ("the budget is spent", 300)


@pytest.mark.parametrize("today", [0.9, 0.2])
def test_the_summary_says_what_a_constrained_response_is_today(tmp_path, today):
    def simulate(a, seed):
        return {"cost": a, "service": a + np.random.default_rng(seed).normal(0, 0.02)}

    options = {"response": "cost", "constraints": {"service": (0.5, None)}, "start": {"a": today}, "budget": 40}
    result = run(tmp_path, simulate, {"a": (0, 1)}, **options)
    text = " ".join(str(result).split())
    said = float(text.split("Today's settings give service ")[1].split()[0])
    assert said == pytest.approx(today, abs=0.04)
    assert ("they probably miss the constraints" in text) == (today < 0.5)


def test_the_usual_loss_is_that_on_the_answers_side_of_a_cliff():
    a = np.repeat(np.linspace(0, 1, 30), 2)
    profit = np.where(a < 0.7, 100 + 20 * a, 0) + np.random.default_rng(0).normal(0, 0.1, len(a))
    result = rsm.fit({"a": a, "profit": profit}, response="profit", goal="maximize")
    assert result.usual_loss == pytest.approx(5, rel=0.2)  # half the range is within a quarter of the answer


@pytest.mark.slow
def test_the_gap_holds_beside_a_jump_that_noise_hides(tmp_path):
    def cost(a, b):
        """Lowest at the edge, where it is 0."""
        return 7 * abs(a - 0.47) * (a >= 0.47) + (4 + 10 * (a - 0.3) ** 2) * (a < 0.47) + 10 * (b - 0.3) ** 2

    def simulate(a, b, seed):
        return cost(a, b) + np.random.default_rng(seed).normal(0, 1.6)

    answers = [run(tmp_path / str(seed), simulate, budget=80, seed=seed).optimum for seed in range(12)]
    assert sum(cost(**best.x) <= best.gap for best in answers) >= 10  # 95% falls below that once in fifty
    assert np.median([best.gap for best in answers]) < 2 * 1.6


def test_the_summary_points_to_a_second_valley_that_may_be_better():
    a, b = np.repeat(rsm.orthogonal_lhs(65, 2), 2, axis=0).T
    y = np.cos(4 * np.pi * a) + 4 * (b - 0.5) ** 2 + np.random.default_rng(0).normal(0, 0.25, len(a))
    result = rsm.fit({"a": a, "b": b, "y": y}, response="y", goal="minimize")
    assert result.rivals.differing == ["a"] and abs(result.rivals.x["a"] - result.optimum.x["a"]) > 0.4
    assert "most likely towards a 0." in words(result)


@pytest.mark.slow
def test_a_search_that_has_converged_goes_on_to_scout(tmp_path):
    result = run(tmp_path, lambda a, b, seed: mean(a, b) + np.random.default_rng(seed).normal(0, 0.001), budget=200)
    late = result.runs.to_dataframe()[100:180]
    assert late.groupby(["a", "b"]).ngroups > 40 and np.mean(np.hypot(late.a - 0.3, late.b - 0.6) > 0.1) > 0.1
    assert mean(**result.optimum.x) < 1e-4


@pytest.mark.slow
def test_a_narrow_valley_is_found_between_a_wall_and_a_plateau(tmp_path):
    """The wall and the plateau set the length scales, and neither depends on the factor that makes the valley."""

    def depth(a, b, c):
        return np.exp(-(((a - 0.5) / 0.2) ** 2)) * (1 + np.exp(-(((b - 0.5) / 0.12) ** 2))) / 2

    def cost(a, b, c, seed):
        wall = 12 / (1 + np.exp((0.7 - c) / 0.04))
        return 0.0 if a > 0.8 else wall - depth(a, b, c) + np.random.default_rng(seed).normal(0, 0.3)

    factors = dict.fromkeys("abc", (0, 1))
    studies = [run(tmp_path / str(seed), cost, factors, budget=400, seed=seed) for seed in range(5)]
    assert np.median([depth(**study.fresh.recommendation.x) for study in studies]) > 0.75  # the floor has 0.5
