"""The real driver on a cluster in virtual time: busy workers, failures, outages and time limits."""

import runpy
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import rsm
from rsm.planning.costs import Costs
from rsm.study.pace import seconds_of
from rsm.study.store import Store

VIRTUAL = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "virtual.py"))
SQUARE = {"a": (0, 1), "b": (0, 1)}
LAWS = {
    "even": lambda rng: 300.0,
    "log-normal": lambda rng: 300 * rng.lognormal(0, 1),
    "stragglers": lambda rng: 6000.0 if rng.random() < 0.05 else 300.0,
}


def bowl(a, b):
    return (a - 0.3) ** 2 + (b - 0.6) ** 2


def simulator(law="even", fails=lambda rng, moment: False, scale=1.0):
    def simulate(run, moment):
        rng = np.random.default_rng(run.seed)
        value, seconds = bowl(**run.x) + rng.normal(0, 0.03), scale * LAWS[law](rng)
        return fails(rng, moment) or {"y": value, "z": -run.x["a"]}, seconds

    return simulate


def sit(directory, simulate, workers=16, **options):
    study = rsm.Study(None, SQUARE, **{"response": "y"} | options)
    return VIRTUAL["sit"](study, directory, simulate, workers, counts_cpu=False)


def over_at_once(sitting, workers=16):
    return sitting.seconds / VIRTUAL["at_once"]([seconds for _, seconds in sitting.calls], workers)


def without_times(directory):
    return rsm.load(directory).runs.drop_vars("wall_seconds")


@pytest.mark.parametrize("law", LAWS)
def test_no_worker_waits_for_a_slow_run(tmp_path, law):
    assert over_at_once(sit(tmp_path, simulator(law), budget=200, start={"a": 0.9, "b": 0.9})) < 1.05
    result = rsm.load(tmp_path)
    assert result.runs.sizes["run"] == 200 and bowl(**result.optimum.x) < 0.005
    assert (result.optimum.runs, result.optimum.gain.runs) == (20, 10) and "Timing shaped" in str(result)


def test_a_front_does_not_wait_either(tmp_path):
    sitting = sit(tmp_path, simulator("log-normal"), response={"y": "minimize", "z": "minimize"}, budget=120)
    assert over_at_once(sitting) < 1.05 and rsm.load(tmp_path).pareto(confirmed=True)["runs"].sum() == 12


def test_each_plan_stores_the_runs_that_it_did_not_see(tmp_path):
    ends = {}

    def simulate(run, moment):
        value, seconds = simulator("log-normal")(run, moment)
        ends[run.id] = moment, moment + seconds
        return value, seconds

    sit(tmp_path, simulate, budget=120)
    history = Store(tmp_path).read()[1]
    timed = [(k, planned) for k, planned in enumerate(history.rounds) if planned.unseen is not None]
    assert len(timed) > 5
    for index, planned in timed:
        first = min(run.id for run in history.runs if run.round == index)
        seen = [number for number in range(first) if number not in planned.unseen]
        assert max(ends[number][1] for number in seen) <= min(ends[number][1] for number in planned.unseen)
        assert max(ends[number][1] for number in seen) <= ends[first][0]


@pytest.mark.parametrize("options", [{"round_size": 8}, {}], ids=["in rounds", "quick"])
def test_rounds_and_quick_runs_give_the_same_study_whoever_finishes_first(tmp_path, options):
    scale = 1 if options else 1 / 5000
    for law in ("even", "stragglers"):
        sit(tmp_path / law, simulator_with_own_times(law, scale), 4, budget=60, **options)
    assert without_times(tmp_path / "even").equals(without_times(tmp_path / "stragglers"))
    assert "Timing shaped" not in str(rsm.load(tmp_path / "stragglers"))


def simulator_with_own_times(law, scale):
    return lambda run, moment: (simulator()(run, moment)[0], scale * LAWS[law](np.random.default_rng(run.id)))


def test_ordinary_failures_cost_their_own_time_and_no_more(tmp_path):
    sitting = sit(tmp_path, simulator(fails=lambda rng, moment: rng.random() < 0.1 and "crashed"), 32, budget=320)
    failed = int((rsm.load(tmp_path).runs["status"] == "failed").sum())
    assert 15 < failed < 50 and len(sitting.calls) <= 320 + 5 and sitting.seconds < 11.1 * 300


@pytest.mark.parametrize("usual", [0, 0.1])
@pytest.mark.parametrize("seconds", [1.0, 300.0])
def test_an_outage_pauses_a_busy_cluster_and_costs_no_budget(tmp_path, usual, seconds):
    """Its message is that of the ordinary failures."""

    def simulate(run, moment):
        ordinary = simulator("log-normal", lambda rng, moment: rng.random() < usual and "no licence")
        return ("no licence", seconds) if 2500 < moment < 3200 else ordinary(run, moment)

    sitting = sit(tmp_path, simulate, budget=240)
    runs = rsm.load(tmp_path).all_runs.rows
    wrongly = [run for run in runs if run.status == "failed" and not isinstance(simulate(run, 0)[0], str)]
    assert len(runs) == 240 < len(sitting.calls) and len(wrongly) <= (3 if usual else 0)


@pytest.mark.parametrize(("law", "workers", "hours"), [("even", 16, 1), ("log-normal", 4, 8), ("stragglers", 1, 12)])
def test_a_study_ends_within_its_time_limit_confirmed(tmp_path, law, workers, hours):
    sitting = sit(tmp_path, simulator(law), workers, time_limit=f"{hours}h", start={"a": 0.9, "b": 0.9})
    result = rsm.load(tmp_path)
    assert 0.9 < sitting.seconds / 3600 / hours <= 1 and result.stop_reason == "the time limit was reached"
    assert result.optimum.runs >= 3 and result.optimum.gain.runs >= 2 and bowl(**result.optimum.x) < 0.01


def test_a_time_limit_is_for_one_sitting_and_a_budget_still_holds(tmp_path):
    counts = []
    for _ in range(3):
        sit(tmp_path, simulator(), 4, time_limit="1h", budget=110)
        counts.append((result := rsm.load(tmp_path)).runs.sizes["run"])
        assert result.optimum.confirmed
    # An hour holds eleven waves of runs. A later sitting spends one of them on replays.
    assert counts == [44, 84, 110] and result.stop_reason == "the budget is spent"


def test_a_tolerance_ends_a_study_long_before_its_time_limit(tmp_path):
    assert sit(tmp_path, simulator(), 4, time_limit="40h", tolerance=0.05).seconds < 10 * 3600
    assert rsm.load(tmp_path).optimum.confirmed


def test_a_fresh_run_that_is_still_going_leaves_the_answer_unconfirmed(tmp_path):
    """The others alone might flatter it. The next sitting makes it."""

    def simulate(run, moment):
        return simulator()(run, moment)[0], 1e6 if run.id == 58 else 1.0

    assert sit(tmp_path, simulate, 4, budget=60, time_limit=1000).seconds <= 1000
    assert not rsm.load(tmp_path).optimum.confirmed
    sit(tmp_path, simulator(), 4, budget=60)
    assert rsm.load(tmp_path).optimum.runs == 6


def test_the_margin_before_a_deadline_leaves_the_stated_risk():
    rng = np.random.default_rng(0)
    points = rng.random((2000, 1))
    costs = Costs(points, np.exp(2 * points[:, 0] + rng.normal(0, 0.7, 2000)), ())
    law, at = stats.lognorm(0.7, scale=np.e), np.array([[0.5]])
    assert costs.mean(at)[0] == pytest.approx(law.mean(), rel=0.2)
    margin = costs.margin(at, workers=8, risk=0.05)
    late = 8 * law.expect(lambda seconds: seconds - margin, lb=margin) / law.mean()
    assert 0.02 < late < 0.1


@pytest.mark.parametrize(
    "limit", [5400, 5400.0, "5400", "90m", "1.5 hours", "1h 30min", "1:30:00", "0.0625d", timedelta(hours=1.5)]
)
def test_ways_to_give_a_time(limit):
    assert seconds_of(limit) == 5400


@pytest.mark.parametrize("limit", [0, -5, "soon", "8 furlongs", "1:30", "", True, float("nan"), "inf", [60]])
def test_what_is_no_time_is_refused(limit):
    with pytest.raises(rsm.InputError, match="time_limit must be"):
        rsm.Study(None, SQUARE, time_limit=limit)
