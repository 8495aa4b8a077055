"""A study whose question changes goes on from its runs, and another can start from them."""

import numpy as np
import pytest

import rsm

CENTRES = {"p": 0.3, "q": 0.1, "new": -0.2}
FIRST_DAY = {"factors": {"a": (0, 1), "kind": rsm.Choice(["p", "q"]), "b": 0.5}, "response": "cost", "budget": 40}


def simulate(a, kind, b, seed):
    rng = np.random.default_rng(seed)
    return {
        "cost": (a - 1.4) ** 2 + (b - 0.8) ** 2 + CENTRES[kind] + rng.normal(0, 0.02),
        "load": a + rng.normal(0, 0.01),
    }


def study(factors=(), **options):
    return rsm.Study(simulate, **FIRST_DAY | {"factors": FIRST_DAY["factors"] | dict(factors)} | options)


def run(directory, keep_runs=False, **options):
    return study(**options).run(directory, workers=0, progress=False, keep_runs=keep_runs)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "best"),
    [
        ({"factors": {"a": (0, 2)}}, {"a": 1.4, "kind": "q"}),
        ({"factors": {"a": (0, 0.3)}}, {"a": 0.3, "kind": "q"}),
        ({"factors": {"kind": rsm.Choice(["new", "p", "q"])}}, {"a": 1, "kind": "new"}),
        ({"factors": {"kind": "p"}}, {"a": 1, "kind": "p"}),
        ({"factors": {"b": (0, 1)}}, {"b": 0.8, "kind": "q"}),
        ({"goal": "maximize"}, {"a": 0, "kind": "p"}),
        ({"response": "load"}, {"a": 0}),
        ({"constraints": {"load": (None, 0.5)}}, {"a": 0.5, "kind": "q"}),
        ({"where": "kind == 'p' or a < 0.4"}, {"a": 1, "kind": "p"}),
    ],
    ids=str,
)
def test_another_question_goes_on_from_the_stored_runs(tmp_path, change, best):
    first = run(tmp_path).runs
    second = run(tmp_path, budget=80, **change)
    assert second.runs.sizes["run"] == 80 == len(set(second.runs["seed"].values))
    assert all((second.runs[name].values[:40] == first[name].values).all() for name in ("a", "kind", "b", "cost"))
    assert second.space.runnable(second.all_runs.points[40:]).all() and len(second.fresh.recommendation.fresh) >= 4
    assert {name: second.fresh.recommendation.x[name] for name in best} == pytest.approx(best, abs=0.12)
    assert run(tmp_path, budget=80, **change).fresh.recommendation == second.fresh.recommendation


@pytest.mark.slow
def test_a_second_objective_goes_on_too(tmp_path):
    run(tmp_path)
    front = run(tmp_path, budget=70, response={"cost": "minimize", "load": "minimize"}).pareto()
    assert front["a"].min() < 0.1 and front["a"].max() > 0.9


def test_without_more_budget_the_old_answer_is_not_passed_off_as_the_new(tmp_path):
    run(tmp_path)
    result = run(tmp_path, factors={"a": (0, 0.5)})
    assert result.optimum.x["a"] <= 0.5 and not result.optimum.confirmed
    assert "raise the budget to search and confirm" in " ".join(str(result).split())


@pytest.mark.slow
def test_runs_at_another_fixed_value_are_never_mixed(tmp_path):
    run(tmp_path)
    with pytest.raises(rsm.InputError, match=r"the factors \(b\) changed"):
        run(tmp_path, budget=80, factors={"b": 0.8})
    with pytest.raises(rsm.InputError, match="no run has 'time'"):
        run(tmp_path, budget=80, constraints={"time": (None, 1)})
    kept = run(tmp_path, budget=80, factors={"b": 0.8}, keep_runs=True)
    assert len(kept.model.surrogate.sites.runs) == 40 and "40 runs with other factors" in " ".join(str(kept).split())


def test_a_withdrawn_runs_number_is_never_given_to_another(tmp_path):
    asked = study().ask(tmp_path)
    study().tell(tmp_path, 0, simulate(**{name: value for name, value in asked[0].items() if name != "run"}))
    narrower = study(factors={"a": (0, 0.5)})
    now = {each["run"]: each for each in narrower.ask(tmp_path)}
    assert all(now.get(each["run"]) == (each if each["a"] <= 0.5 else None) for each in asked[1:])
    while runs := narrower.ask(tmp_path):
        for each in runs:
            assert each in asked or each["run"] > asked[-1]["run"]
            narrower.tell(tmp_path, each.pop("run"), simulate(**each))


@pytest.mark.slow
@pytest.mark.parametrize("source", ["result", "directory", "file"])
def test_a_study_starts_from_another(tmp_path, source):
    first = run(tmp_path / "first")
    first.runs.to_dataframe().to_csv(tmp_path / "runs.csv")
    earlier = {"result": first, "directory": tmp_path / "first", "file": tmp_path / "runs.csv"}[source]
    options = {"earlier": earlier, "factors": {"a": (0, 2)}}
    second = run(tmp_path / "second", budget=30, **options)
    assert second.runs.sizes["run"] == 70 == len(set(second.runs["seed"].values))
    assert second.fresh.recommendation.x["a"] == pytest.approx(1.4, abs=0.1)
    third = run(tmp_path / "second", budget=50, constraints={"load": (None, 1)}, **options)
    assert np.isfinite(third.runs["load"]).all()


def test_earlier_runs_of_other_factors_are_refused(tmp_path):
    first = run(tmp_path)
    with pytest.raises(rsm.InputError, match="also set 'b'"):
        rsm.Study(None, {"a": (0, 1), "kind": "p"}, response="cost", earlier=first, budget=30)
    with pytest.raises(rsm.InputError, match="no response 'time'"):
        study(earlier=first, response="time")
