"""The summary and the report do not mislead."""

import itertools
import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rsm
from rsm.analysis.evidence import chance_of_pattern
from rsm.analysis.leeway import Leeway
from rsm.findings.phrases import roundest
from rsm.findings.wording import as_text
from rsm.observe.sites import collapse
from rsm.space.classical import classical_design
from rsm.space.space import Space


def words(result):
    return " ".join(str(result).split())


def truth(a, b, c):
    return 5 + 4 * (a - 0.3) ** 2 + 4 * (b - 1.3) ** 2 + 0 * c


@pytest.fixture(scope="module")
def result():
    """The best `a` is inside its range, the best `b` beyond it, and `c` does nothing."""
    table = pd.DataFrame(rsm.orthogonal_lhs(65, 3), columns=list("abc"))
    table["y"] = truth(**table) + np.random.default_rng(0).normal(0, 0.03, 65)
    return rsm.fit(table, "y", factors=dict.fromkeys("abc", (0, 1)), goal="minimize")


def test_an_idle_factor_may_take_any_value_and_only_a_pressed_one_is_to_be_widened(result):
    text, best = words(result), result.optimum.x
    assert "c any value" in text and text.count("any value") == 1
    assert result.leeway["b"].pressed == (best["b"] > 0.998) and not result.leeway["c"].pressed
    assert "wider range for c" not in text and re.search(r"a 0\.\d\d? ", text)
    low, high = result.leeway["a"].values
    assert low < 0.3 < high and all(
        truth(**best | {"a": end}) - truth(**best) < 1.5 * result.margin for end in (low, high)
    )


@pytest.mark.parametrize("end", [0.5496, 0.5498])
def test_what_does_as_well_is_not_rounded_across_an_edge(result, end):
    found = result.findings
    best = replace(found.optimum, x=found.optimum.x | {"a": 0.5496}, jumps={"y": 1})
    found = replace(found, optimum=best, leeway=found.leeway | {"a": Leeway([0.5, end], False, False)})
    assert f"(0.5 to {end} does as well)" in as_text(found)


def test_a_safer_setting_is_not_rounded_across_an_edge(result):
    found = result.findings
    safer = replace(found.optimum, x=found.optimum.x | {"a": 0.40004}, jumps={"service": 1})
    assert "take a 0.40004," in " ".join(as_text(replace(found, safer=safer)).split())


def test_the_shape_is_that_of_the_factors_that_matter(result):
    shape = result.canonical()
    assert (shape.kind, shape.idle, len(shape.eigenvalues)) == ("minimum", ["c"], 3)


@pytest.mark.slow
def test_a_study_advises_widening_only_what_is_pressed(tmp_path):
    def simulate(a, b, c, seed):
        return truth(a, b, c) + np.random.default_rng(seed).normal(0, 0.03)

    study = rsm.Study(simulate, dict.fromkeys("abc", (0, 1)), budget=60, start=dict.fromkeys("abc", 0.5))
    text = words(study.run(tmp_path, workers=0, progress=False))
    assert "A wider range for b may do better" in text and "c any value" in text
    places = [
        text.index(each) for each in ("Recommended", "beats today", "95% probability", "More runs would", "How far")
    ]
    assert places == sorted(places)


def test_two_levels_cannot_show_curvature():
    a, b, c = np.array(list(itertools.product([-1, 1], repeat=3))).T
    y = 10 + 3 * b + 2 * a * b + np.random.default_rng(0).normal(0, 0.1, 8)
    text = words(rsm.fit({"a": a, "b": b, "c": c, "y": y}, "y", goal="maximize"))
    assert "cannot show curvature" in text and "saddle" not in text


def test_pure_noise_shows_no_effect_and_gets_no_advice(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).random((33, 5)), columns=[*"abcd", "y"])
    found = rsm.fit(table, "y", goal="minimize")
    assert words(found).startswith("No effect on y was found") and not re.search("%|wider|confirm|R²", words(found))
    assert found.summary()["no_effect"] and not found.findings.to_confirm
    assert "Which factors matter" not in found.report(tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("shared", [False, True])
def test_the_chance_of_a_pattern_is_even_under_noise_and_small_under_an_effect(shared):
    def chance(seed, effect):
        rng, seeds = np.random.default_rng(seed), np.arange(40) // (5 if shared else 1)
        x = rng.random((40, 2))
        y = effect * (x[:, 0] - 0.5) ** 2 + rng.lognormal(0, 0.5, 40) + 50 * shared * rng.normal(size=40)[seeds]
        return chance_of_pattern(collapse(x, y, seeds=seeds))

    assert stats.kstest([chance(seed, 0) for seed in range(40)], "uniform").pvalue > 0.01
    assert chance(0, 30) < 0.01


def test_a_ridge_path_has_no_negative_wait():
    table = pd.DataFrame(rsm.orthogonal_lhs(33, 2), columns=["a", "b"])
    table["wait"] = np.exp(7 * table.a + table.b + np.random.default_rng(0).normal(0, 0.05, 33))
    assert (rsm.fit(table, "wait").ridge(goal="minimize")["response_lower"] > 0).all()


def test_the_sliders_slices_are_the_models_predictions(result, tmp_path):
    page = result.report(tmp_path / "report.html").read_text(encoding="utf-8")
    data = json.loads(re.search(r'id="slices">(.*?)</script>', page)[1])
    a, b, c = data["factors"]
    layers = np.reshape(data["responses"][0]["panels"][1], (3, len(a["stops"]), len(c["stops"]), -1))
    expected = result.predict({"a": a["stops"][-1], "b": b["line"], "c": c["stops"][1]})
    np.testing.assert_allclose(layers[:, -1, 1], expected.to_dataarray(), atol=2e-3)
    assert page.index("<details>") < page.index("Sampler chains") < page.index("</details>")


def test_numbers_are_plain():
    assert [roundest(86.937, 86.7, 87.1), roundest(0.050119, 0.0501, 0.06), roundest(1.25, 1.25, 1.25)] == [
        "87",
        "0.055",
        "1.25",
    ]
    assert [rsm.plot.style.plain(value, 3) for value in (9672.0, 2.5e6, 1.234e-5)] == [
        "9,670",
        "2,500,000",
        "0.0000123",
    ]


def test_a_misspelt_column_is_not_read_by_position():
    X = pd.DataFrame(2 * rsm.orthogonal_lhs(17, 2) - 1, columns=["a", "b"])
    with pytest.raises(rsm.InputError, match="no column 'a'"):
        rsm.Quadratic.fit(X, X.a**2 + 5 * X.b).predict(pd.DataFrame({"b": [0.0], "A": [1.0]}))


def test_kriging_works_inside_scikit_learn():
    X = rsm.orthogonal_lhs(17, 2)
    pipeline = clone(make_pipeline(StandardScaler(), rsm.Kriging(link="identity", trend="linear")))
    pipeline.set_params(kriging__kernel="gaussian", kriging__seed=np.int64(3))
    assert cross_val_score(pipeline, X, X @ [1, 2] + X[:, 0] ** 2, cv=2).min() > 0.95
    assert clone(pipeline)[-1].get_params()["kernel"] == "gaussian"


@pytest.mark.parametrize(
    ("kind", "d", "size"),
    [("central-composite", 2, 11), ("central-composite", 5, 29), ("box-behnken", 3, 15), ("box-behnken", 5, 43)],
)
def test_classical_designs_have_their_published_size_and_determine_a_quadratic(kind, d, size):
    points = classical_design(Space({f"x{i}": (0, 1) for i in range(d)} | {"k": rsm.Choice(["p", "q"])}), kind)
    assert len(points) == 2 * size and set(points[:, :d].ravel()) == {0, 0.5, 1}
    assert rsm.Quadratic.fit(points[:size, :d], points[:size, 0] ** 2).r2 == pytest.approx(1)
    with pytest.raises(rsm.InputError, match="breaks the rule"):
        classical_design(Space({f"x{i}": (0, 1) for i in range(d)}, "x0 + x1 < 1.9"), kind)


def test_a_noisy_constraint_needs_several_runs_to_confirm_and_counts_are_pointed_out():
    staff, speed = np.array(list(itertools.product(range(1, 6), np.linspace(1, 2, 5)))).T
    served = staff * speed / 10 + np.random.default_rng(0).normal(0, 0.02, 25)
    table = {"staff": staff, "speed": speed, "cost": 3 * staff + speed, "served": served}
    found = rsm.fit(table, "cost", goal="minimize", constraints={"served": (0.5, None)})
    assert len(found.findings.to_confirm) >= 5 and "--integer staff" in words(found)


@pytest.mark.slow
def test_a_recommendation_that_its_fresh_runs_show_infeasible_is_reported_with_that_figure(tmp_path):
    study = rsm.Study(None, {"a": (0, 1)}, response="cost", constraints={"served": (0.5, None)}, budget=40)
    while waiting := study.ask(tmp_path):
        for run in waiting:
            served = run["a"] + np.random.default_rng(run["seed"]).normal(0, 0.05)
            study.tell(tmp_path, run["run"], {"cost": run["a"], "served": served - 0.25 * (run["run"] >= 36)})
    assert re.search(r"4 fresh runs there averaged served 0\.[23]\d*, so it probably misses", words(rsm.load(tmp_path)))


def test_a_trade_within_the_noise_gets_no_rate():
    table, rng = pd.DataFrame(rsm.orthogonal_lhs(33, 2), columns=list("ab")), np.random.default_rng(0)
    table["taste"] = table["a"] + rng.normal(0, 0.02, 33)
    table["cost"] = 5 * table["b"] + 0.3 * table["a"] + rng.normal(0, 0.5, 33)
    text = words(rsm.fit(table, {"taste": "maximize", "cost": "minimize"}, where="b == 0.5", factors=["a", "b"]))
    assert re.search("do not show that (taste or )?cost differs along the front", text) and "buys" not in text


def test_a_share_that_rounds_to_nothing_is_listed_by_what_it_may_be(result):
    found = result.findings
    doubtful = replace(found.sobol["c"], total=0.002, total_lower=0.0, total_upper=0.04)
    text = " ".join(as_text(replace(found, sobol=found.sobol | {"c": doubtful})).split())
    assert "c probably none, but up to 4%" in text and "Hardly any" not in text


@pytest.mark.parametrize("seed", [4, 5])
def test_effects_that_only_add_up_are_not_called_noise(seed):
    """Least squares on mix and crew has R² 0.8."""
    rng, crew = np.random.default_rng(seed), np.tile([1, 2, 3], 8)
    table = pd.DataFrame({"mix": np.repeat(list("abcd"), 6), "crew": crew, "room": rng.normal(20, 0.6, 24).round(1)})
    means = table.mix.map({"a": 14, "b": 9, "c": 13, "d": 17}) + np.where(crew == 2, -7, 0)
    table["y"] = (means + rng.normal(0, 2.3, 24)).round(1)
    assert not rsm.fit(table, "y", goal="maximize").summary()["no_effect"]


def test_the_ridge_path_keeps_to_the_constraints():
    rng, (a, b) = np.random.default_rng(0), rsm.orthogonal_lhs(65, 2).T
    table = {"a": a, "b": b, "cost": (a - 0.9) ** 2 + (b - 0.5) ** 2 + rng.normal(0, 0.005, 65)}
    table["load"] = a + rng.normal(0, 0.005, 65)
    result = rsm.fit(table, "cost", factors=["a", "b"], goal="minimize", constraints={"load": (None, 0.7)})
    assert 0.68 < result.ridge()["x"].sel(factor="a").max() < 0.71
