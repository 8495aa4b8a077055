"""Runs that cost more and less: a limit on their total, and a fidelity."""

import numpy as np
import pytest

import rsm

SQUARE = {"a": (0, 1), "b": (0, 1)}
DAYS = rsm.Fidelity(10, 1000, log=True, integer=True)


def bowl(a, b, centre=0.3):
    return (a - centre) ** 2 + (b - 0.6) ** 2


def run(directory, simulate, factors, **options):
    study = rsm.Study(simulate, factors, **{"response": "y", "run_cost": "work"} | options)
    return study.run(directory, workers=0, progress=False)


def warming_up(a, b, days, seed):
    """Short runs are far too low, and prefer another setting."""
    assert type(days) is int
    bias = 10 / days * (0.2 * a - 5)
    return {"y": 100 + bowl(a, b) + bias + np.random.default_rng(seed).normal(0, 0.3 / days**0.5), "work": days}


@pytest.fixture(scope="module")
def warmed(tmp_path_factory):
    factors, today = SQUARE | {"days": DAYS}, {"a": 0.9, "b": 0.9}
    return run(tmp_path_factory.mktemp("study"), warming_up, factors, run_cost_limit=40_000, start=today)


def test_the_answer_is_for_the_full_fidelity(warmed):
    best, days = warmed.optimum, warmed.runs["days"].values
    truth = 100 + bowl(best.x["a"], best.x["b"]) + 0.01 * (0.2 * best.x["a"] - 5)
    assert best.x["days"] == best.gain.x["days"] == 1000 and best.confirmed and not best.on_bound
    assert abs(best.mean - truth) < 4 * 0.3 / 1000**0.5 / best.runs**0.5 and bowl(best.x["a"], best.x["b"]) < 0.002
    assert 38_000 < days.sum() <= 40_000 and (days < 1000).sum() > 30 and "Timing" not in str(warmed)


def test_the_model_learns_the_bias(warmed):
    short = warmed.predict({"days": 10})
    assert float(short["mean"]) == pytest.approx(100 + 0.2 * warmed.optimum.x["a"] - 5, abs=0.15)
    assert warmed.surface("days", points=5)["mean"].values[[0, -1]] == pytest.approx([95.06, 99.95], abs=0.15)


def test_the_findings_take_the_fidelity_for_no_decision(warmed, tmp_path):
    assert list(warmed.leeway) == warmed.canonical().factors == warmed.sobol()["factor"].values.tolist() == ["a", "b"]
    assert warmed.worst.x["days"] == 1000 and "1000  (full fidelity)" in str(warmed)
    assert (
        warmed.report(tmp_path / "report.html").exists() and rsm.load(warmed.study.directory).space.fidelity == "days"
    )


def test_to_predict_the_bias_alone_earns_no_r2():
    rng = np.random.default_rng(0)
    table = {"a": rng.random(60), "days": np.tile([10, 100, 1000], 20)}
    table["y"] = -100 / table["days"] + rng.normal(0, 0.1, 60)
    assert rsm.fit(table, "y", factors={"a": (0, 1), "days": DAYS}).model.assess().r2 < 0.3


def test_its_runs_and_its_model_keep_the_fidelity(warmed, tmp_path):
    assert rsm.fit(warmed.runs, "y", goal="minimize").optimum.x["days"] == 1000
    warmed.model.save(tmp_path / "model.nc")
    assert rsm.Kriging.load(tmp_path / "model.nc").predict([[0.3, 0.6, 10]]) == pytest.approx(95.06, abs=0.15)


@pytest.mark.slow
def test_short_runs_that_show_nothing_of_the_full_ones_are_left_out(tmp_path):
    def simulate(a, b, share, seed):
        value = bowl(a, b) if share == 1 else np.sin(9 * a) * np.cos(11 * b)
        return {"y": value + np.random.default_rng(seed).normal(0, 0.02), "work": share}

    result = run(tmp_path, simulate, SQUARE | {"share": rsm.Fidelity(0.05, 1)}, run_cost_limit=50)
    assert bowl(result.optimum.x["a"], result.optimum.x["b"]) < 0.003 and "too unlike" in " ".join(str(result).split())
    assert (result.runs["share"].values[-25:] == 1).all()


@pytest.mark.parametrize(
    "options",
    [
        {"goal": "explore"},
        {"constraints": {"z": (None, 0.5)}},
        {"response": {"y": "minimize", "z": "minimize"}},
        {"common_seeds": True, "where": "a + b <= 1.5"},
    ],
    ids=lambda options: next(iter(options)),
)
@pytest.mark.slow
def test_every_question_takes_a_fidelity_and_a_limit(tmp_path, options):
    def simulate(a, b, days, seed):
        return warming_up(a, b, days, seed) | {"z": 1 - a - 1 / days + np.random.default_rng([seed, 1]).normal(0, 0.01)}

    result = run(tmp_path, simulate, SQUARE | {"days": DAYS}, run_cost_limit=30_000, **options)
    assert result.runs["work"].sum() <= 30_000 and result.report().exists()
    if result.trade:
        assert (result.pareto(confirmed=True)["days"] == 1000).all() and result.pareto(confirmed=True)[
            "runs"
        ].sum() >= 3
    elif result.aim:
        assert result.optimum.confirmed and result.optimum.x["a"] == pytest.approx(
            0.5 if result.constraints else 0.3, abs=0.07
        )


def test_the_search_prefers_the_cheaper_of_runs_that_teach_as_much(tmp_path):
    def simulate(a, b, seed):
        return {"y": bowl(a, 0.6) + np.random.default_rng(seed).normal(0, 0.05), "work": 1 + 30 * b}

    plain, priced = (
        run(tmp_path / str(name), simulate, SQUARE, budget=100, run_cost=name).runs["work"].values[30:90].mean()
        for name in (None, "work")
    )
    assert priced < plain / 2


@pytest.mark.parametrize("seed", range(3))
def test_costs_that_scatter_stay_within_their_limit_and_a_larger_one_extends(tmp_path, seed):
    def simulate(a, b, seed):
        rng = np.random.default_rng(seed)
        return {"y": bowl(a, b) + rng.normal(0, 0.05), "work": rng.gamma(9, np.exp(-2 * a))}

    for limit in (300, 500):
        result = run(tmp_path, simulate, SQUARE, run_cost_limit=limit, seed=seed)
        assert 0.9 * limit < result.runs["work"].sum() <= limit and result.optimum.runs >= 3


@pytest.mark.parametrize(
    ("factors", "options", "cause"),
    [
        (SQUARE, {}, "needs a limit"),
        (SQUARE, {"budget": 10**12}, "past the limit"),
        (SQUARE, {"run_cost_limit": 50}, "needs run_cost="),
        (SQUARE, {"run_cost": "work", "budget": 50}, "response="),
        ({"days": DAYS}, {"budget": 50}, "no decision"),
        (SQUARE | {"days": DAYS, "mesh": DAYS}, {"budget": 50}, "keep one"),
        (SQUARE | {"days": DAYS}, {"budget": 50, "where": "a < days"}, "names the fidelity"),
    ],
)
def test_what_makes_no_sense_is_refused(factors, options, cause):
    with pytest.raises(rsm.InputError, match=cause):
        rsm.Study(None, factors, **options)


def told(directory, result, factors=SQUARE, keep_runs=False, **options):
    """The runs, once a study by ask and tell has ended."""
    study = rsm.Study(None, factors, response="y", run_cost="work", **options)
    while runs := study.ask(directory, keep_runs=keep_runs):
        assert runs[0]["run"] < 200
        for each in runs:
            study.tell(directory, each["run"], result(each))
    return rsm.load(directory).runs


def at_unit_cost(run):
    return {"y": bowl(run["a"], run["b"]) + np.random.default_rng(run["seed"]).normal(0, 0.03), "work": 1}


@pytest.mark.parametrize("factors", [SQUARE | {"a": (0.5, 2)}, SQUARE | {"c": (0, 1)}], ids=["a range", "a factor"])
def test_a_changed_question_keeps_to_the_limits(tmp_path, factors):
    assert told(tmp_path, at_unit_cost, run_cost_limit=30).sizes["run"] == 30
    assert told(tmp_path, at_unit_cost, factors, True, run_cost_limit=30).sizes["run"] == 30
    assert told(tmp_path, at_unit_cost, factors, True, run_cost_limit=1000, budget=24).sizes["run"] == 30
    assert told(tmp_path, at_unit_cost, factors, True, run_cost_limit=60).sizes["run"] == 60
    assert rsm.load(tmp_path).optimum.confirmed


@pytest.mark.parametrize(
    ("result", "most"),
    [
        (lambda run: None, 80),
        (lambda run: {"y": np.nan, "work": 1}, 20),
        (lambda run: at_unit_cost(run) | {"work": 0}, 80),
    ],
    ids=["no result", "failures that cost", "free runs"],
)
def test_a_study_with_only_a_limit_on_cost_always_ends(tmp_path, result, most):
    assert told(tmp_path, result, run_cost_limit=20).sizes["run"] <= most


def test_earlier_runs_need_no_cost_and_come_back_after_a_repair(tmp_path):
    earlier = {"a": [0.1, 0.5, 0.9], "b": [0.1, 0.5, 0.9], "y": [0.3, 0.123456, 0.45]}
    whole = told(tmp_path, at_unit_cost, run_cost_limit=20, earlier=earlier)
    path = tmp_path / "study.sqlite"
    path.write_bytes(path.read_bytes().replace(b"0.123456", b"0.923456"))
    assert rsm.repair(tmp_path).dropped == [1] and whole.sizes["run"] == 23
    assert told(tmp_path, at_unit_cost, run_cost_limit=20, earlier=earlier).equals(whole)
