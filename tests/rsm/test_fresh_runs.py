"""Runs made elsewhere that confirm what a table showed."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rsm

SQUARE = dict.fromkeys("ab", (0, 1))


def made(settings, seed):
    table, rng = pd.DataFrame(settings, columns=list("ab")), np.random.default_rng(seed)
    table["cost"] = (table["a"] - 0.3) ** 2 + (table["b"] - 0.6) ** 2 + rng.normal(0, 0.01, len(table))
    table["service"] = table["a"] + rng.normal(0, 0.02, len(table))
    return table


TABLE = made(rsm.orthogonal_lhs(33, 2), 0)
FRESH = made([[0.31, 0.6]] * 8, 1)


def fit(fresh, table=TABLE, **options):
    return rsm.fit(table, "cost", **{"factors": SQUARE, "goal": "minimize"} | options, fresh=fresh)


def words(result):
    return " ".join(str(result).split())


def test_the_answer_is_their_setting_with_students_interval():
    result = fit(FRESH)
    best, cost = result.optimum, FRESH["cost"]
    assert best.x == {"a": 0.31, "b": 0.6} and best.runs == 8 and not best.contradicts_model
    assert best.interval == pytest.approx(stats.t.interval(0.95, 7, cost.mean(), stats.sem(cost)))
    assert result.runs.sizes["run"] == 41 and not result.findings.to_confirm and result.safer is None


def test_runs_that_the_model_did_not_expect_are_said_to_contradict_it():
    assert fit(FRESH.assign(cost=FRESH["cost"] - 0.1)).optimum.contradicts_model


def test_a_constraint_that_they_leave_in_doubt_brings_a_safer_setting():
    fresh = made([[0.503, 0.6]] * 8, 1).assign(service=0.503 + np.resize([-0.02, 0.02], 8))
    result = fit(fresh, constraints={"service": (0.5, None)})
    assert 0.5 < result.optimum.feasibility < 0.95 <= result.safer.feasibility
    assert 0.503 < result.safer.x["a"] < 0.53
    assert "To be 95% sure of them, take a 0.5" in words(result) and "would gain" not in words(result)


def test_a_front_takes_its_figures_from_them():
    fresh = made([[0.3, 0.6], [0.6, 0.6], [0.9, 0.6]] * 4, 2)
    result = rsm.fit(TABLE, {"cost": "minimize", "service": "maximize"}, fresh=fresh)
    front = result.pareto(confirmed=True)
    np.testing.assert_allclose(front["service"], fresh.groupby("a")["service"].mean())
    assert "4 fresh runs at each setting" in words(result)


@pytest.mark.parametrize(
    ("fresh", "options", "message"),
    [
        (FRESH, {"goal": None}, "say which is best"),
        (FRESH, {"table": TABLE.assign(day=1), "block": "day"}, "offset is unknown"),
        (FRESH.assign(cost=np.nan), {}, "the fresh runs: none has a value for 'cost'"),
        (FRESH.drop(columns="b"), {}, "the fresh runs: .*'b'"),
        (FRESH.assign(a=1.2), {}, "outside the table's ranges"),
        (FRESH, {"where": "a + b <= 0.8"}, "outside the table's ranges, levels or rules"),
        (made([[0.3, 0.6], [0.9, 0.1]] * 3, 1), {}, "at 2 settings"),
        (FRESH.assign(seed=range(8)), {"table": TABLE.assign(seed=range(33))}, "new seeds"),
        (FRESH, {"table": pd.concat([TABLE, FRESH])}, "count twice"),
    ],
)
def test_runs_that_cannot_confirm_are_refused(fresh, options, message):
    with pytest.raises(rsm.InputError, match=message):
        fit(fresh, **options)
