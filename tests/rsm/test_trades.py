"""Several objectives, and constraints in the findings."""

import json
import re

import moocore
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import rsm
from rsm.goals import dominance
from rsm.observe.links import normal_improvement

UNIT = (0, 1)
BOTH = {"f": "minimize", "g": "minimize"}


def run(directory, *arguments, **options):
    return rsm.Study(*arguments, **options).run(directory, workers=0, progress=False)


def flowing(text):
    return " ".join(str(text).split())


@pytest.mark.parametrize("objectives", [1, 2, 3, 4])
def test_the_expected_gain_against_sampled_hypervolumes(objectives):
    rng = np.random.default_rng(objectives)
    points = rng.random((30, objectives))
    front = points[dominance.undominated(points)]
    boxes, mean, std = (
        dominance.open_boxes(front, np.array(1.0)),
        np.full((1, objectives), 0.3),
        np.full((1, objectives), 0.3),
    )
    reference = front.max(0) + 0.1
    volumes = [moocore.hypervolume(np.vstack([front, y]), reference) for y in rng.normal(mean, std, (4000, objectives))]
    gains = np.array(volumes) - moocore.hypervolume(front, reference)
    expected = dominance.expected_gain(boxes, mean, std)
    assert expected == pytest.approx(gains.mean(), abs=4 * gains.std() / 4000**0.5)
    if objectives == 1:
        assert expected == pytest.approx(normal_improvement(front[0] - 0.3, 0.3))


def circle(a, b):
    radius = 1 + (b - 0.4) ** 2
    return {"f": radius * np.cos(a * np.pi / 2), "g": radius * np.sin(a * np.pi / 2)}


def noisy_circle(a, b, seed):
    rng = np.random.default_rng(seed)
    return {name: mean + rng.normal(0, 0.03) for name, mean in circle(a, b).items()}


def test_a_concave_front_is_found_and_confirmed(tmp_path):
    result = run(tmp_path, noisy_circle, {"a": UNIT, "b": UNIT}, response=BOTH, budget=100)
    front = result.pareto()
    true = circle(front["a"], front["b"])
    radii = np.hypot(true["f"], true["g"]).values  # at the front's ends, one objective hardly tells of b
    assert radii[2:-2].max() < 1.04 and radii.max() < 1.08 and front["a"].min() < 0.15 and front["a"].max() > 0.85
    assert np.diff(front["a"]).min() > -0.1 and (np.diff(front["f"]) > 0).all() and (np.diff(front["g"]) < 0).all()
    assert np.mean((front["f_lower"] < true["f"]) & (true["f"] < front["f_upper"])) > 0.7
    assert np.hypot(result.runs["f"], result.runs["g"]).min() < 0.96 < np.hypot(front["f"], front["g"]).min()
    fresh = result.runs.isel(run=slice(-10, None)).to_dataframe().groupby("a")["g"].agg(["mean", "count"])
    confirmed = result.pareto(confirmed=True).sortby("a")
    np.testing.assert_allclose([confirmed["g"], confirmed["runs"]], fresh.T)
    assert len(fresh) == 3 and json.dumps(result.summary(), allow_nan=False)
    assert "The front" in result.report().read_text(encoding="utf-8")
    with pytest.raises(rsm.InputError, match="pareto"):
        result.optimum  # noqa: B018
    again = run(tmp_path, noisy_circle, {"a": UNIT, "b": UNIT}, response=BOTH, budget=103).pareto(confirmed=True)
    assert again["runs"].sum() == 13 and set(again["a"].values) == set(confirmed["a"].values)


@pytest.mark.slow
def test_the_summary_words_the_trade():
    """Up to a cost of 5,000, each 100 saves 2 minutes. After that it saves a tenth as much."""
    cost = np.linspace(4000, 7000, 31)
    table = {"x": cost / 1000, "cost": cost, "served": -np.maximum(130 - 0.02 * cost, 40 - 0.002 * cost)}
    text = flowing(rsm.fit(table, {"cost": "minimize", "served": "maximize"}))
    found = re.search(
        r"each 100 more of cost buys about (\S+) more of served, as far as cost (\d+).*buys about (\S+),", text
    )
    assert list(map(float, found.groups())) == pytest.approx([2, 5000, 0.2], rel=0.2)
    assert "from the models alone" in text


@pytest.mark.slow
def test_a_front_under_a_constraint_and_a_rule(tmp_path):
    def simulate(a, b, kind, seed):
        rng = np.random.default_rng(seed)
        return {"f": a, "g": a * b + 0.3 * (kind == "good") + rng.normal(0, 0.01), "h": b + rng.normal(0, 0.01)}

    factors = {"a": UNIT, "b": UNIT, "kind": rsm.Choice(["bad", "good", "poor"])}
    options = {"response": {"f": "minimize", "g": "maximize"}, "constraints": {"h": (None, 0.6)}, "where": "a <= 0.8"}
    front = run(tmp_path, simulate, factors, budget=90, **options).pareto()
    assert set(front["kind"].values) == {"good"} and front["b"].max() < 0.605 and 0.75 < front["a"].max() <= 0.8
    assert (front["a"] * (0.6 - front["b"])).max() < 0.02 and front["feasibility"].min() >= 0.95


@pytest.mark.slow
def test_three_objectives_without_noise(tmp_path):
    corners = {"f": (0.2, 0.2), "g": (0.8, 0.2), "h": (0.5, 0.8)}

    def simulate(a, b, seed):
        return {name: (a - x) ** 2 + (b - y) ** 2 for name, (x, y) in corners.items()}

    result = run(tmp_path, simulate, {"a": UNIT, "b": UNIT}, response=dict.fromkeys(corners, "minimize"), budget=40)
    front = result.pareto()
    assert (front["b"] > 0.17).all() and (front["b"] < 0.9 - 2 * abs(front["a"] - 0.5)).all()
    assert max(front[name].min() for name in corners) < 0.002 and result.pareto(confirmed=True)["runs"].max() == 1
    assert "The front spans" in str(result) and len(rsm.plot.pareto(result, figure=Figure()).axes) == 3


def test_one_objective_in_a_mapping_is_the_plain_study(tmp_path):
    square = {"a": UNIT, "b": UNIT}
    plain = run(tmp_path / "plain", noisy_circle, square, response="f", goal="maximize", budget=30)
    mapped = run(tmp_path / "mapped", noisy_circle, square, response={"f": "maximize"}, budget=30)
    assert mapped.optimum == plain.optimum and mapped.pareto()["a"].item() == pytest.approx(plain.optimum.x["a"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"response": dict.fromkeys("fghij", "minimize")}, "limit is 1 to 4"),
        ({"response": {"f": "least"}}, "the goal of 'f'"),
        ({"response": BOTH, "goal": "maximize"}, "drop goal="),
        ({"response": BOTH, "tolerance": 0.1}, "one objective"),
        ({"response": {"f": "minimize", "a": "minimize"}}, "both a factor and a response"),
    ],
)
def test_bad_objectives_are_refused(options, cause):
    with pytest.raises(rsm.InputError, match=cause):
        rsm.Study(None, {"a": UNIT}, budget=50, **options)


@pytest.mark.slow
def test_several_objectives_and_constraints_on_the_command_line(folder):
    table = pd.DataFrame(rsm.orthogonal_lhs(33, 2), columns=["a", "b"])
    table.assign(**circle(table.a, table.b)).to_csv(folder.path / "runs.csv", index=False)
    arguments = "--response", "f=minimize", "--response", "g=minimize", "--constraint", "g=:0.5", "--json"
    settings = json.loads(folder.rsm("fit", "runs.csv", *arguments).stdout)["front"]["settings"]
    assert 0.45 < max(each["responses"]["g"]["mean"] for each in settings) < 0.501


def test_a_factor_that_decides_feasibility_matters():
    """The triage costs nothing and moves the wait far less than the staff does, but only one rule meets the target."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame([(n, t, i) for n in range(1, 9) for t in ("fifo", "urgent") for i in (0, 1, 2)] * 2)
    table.columns = ["staff", "triage", "idle"]
    table["cost"] = 100.0 * table.staff
    table["wait"] = 90 - 10 * table.staff - 2 * (table.triage == "urgent") + rng.normal(0, 0.2, len(table))
    result = rsm.fit(table, "cost", goal="minimize", constraints={"wait": (None, 9)}, integer=["staff", "idle"])
    found, text = result.findings, flowing(result)
    wait = found.optimum.constraints["wait"]
    assert wait.decisive == ["staff", "triage"] and wait.interval[0] < 8 < wait.interval[1] < 8.3
    assert found.other_sobol["wait"]["triage"].total < 0.01 and found.other_models["wait"].r2 > 0.99
    assert "triage probably decides whether wait is met" in text and "Hardly any (under 2%): idle." in text
    assert "wait Good." in text and "Expected wait: 8" in text.replace("wait: 7.9", "wait: 8")
    hatched = [
        patch for patch in rsm.plot.slices(result, "staff", figure=Figure()).axes[0].patches if patch.get_hatch()
    ]
    assert [(patch.get_x(), patch.get_x() + patch.get_width()) for patch in hatched] == [(1, 7.5)]
