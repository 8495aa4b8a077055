"""Runs that are made elsewhere, a damaged store, and a study's status."""

import json
import sqlite3

import numpy as np
import pytest

import rsm
from rsm.study import rows
from rsm.study.store import Store

SQUARE = {"a": (0, 1), "b": (0, 1)}


def value(run):
    return (run["a"] - 0.3) ** 2 + (run["b"] - 0.6) ** 2 + np.random.default_rng(run["seed"]).normal(0, 0.02)


def finish(study, directory):
    while runs := study.ask(directory):
        for run in runs:
            study.tell(directory, run["run"], value(run))
    return rsm.load(directory)


def test_ask_keeps_so_many_runs_waiting_though_some_never_come_back(tmp_path):
    study, told = rsm.Study(None, SQUARE, budget=120), 0
    while len(waiting := study.ask(tmp_path, at_least=12)) > 2:
        assert len(waiting) >= min(12, 120 - told) and [run["run"] for run in waiting[:2]] == [0, 1]
        study.tell(tmp_path, waiting[2]["run"], value(waiting[2]))
        told += 1
    assert told == 118 and finish(study, tmp_path).optimum.runs == 12


def test_ask_waits_to_learn_and_keeps_to_a_round_size(tmp_path):
    assert len(rsm.Study(None, SQUARE, budget=100).ask(tmp_path / "small", at_least=1000)) == 30
    study = rsm.Study(None, SQUARE, budget=100, round_size=8)
    for run in study.ask(tmp_path / "rounds", at_least=20)[1:]:
        study.tell(tmp_path / "rounds", run["run"], value(run))
    assert len(study.ask(tmp_path / "rounds", at_least=20)) == 1


def test_a_call_that_plans_nothing_reads_no_more_of_a_larger_study(tmp_path, monkeypatch):
    def rows_read(budget):
        directory, read, content = tmp_path / str(budget), [], rows.content
        asked = rsm.Study(None, SQUARE, budget=budget, round_size=budget // 4).ask(directory)
        study = rsm.Study(None, SQUARE, budget=budget)
        for run in asked[3:]:
            study.tell(directory, run["run"], value(run))
        with monkeypatch.context() as patch:
            patch.setattr(rows, "content", lambda *row: read.append(row) or content(*row))
            rsm.Study(None, SQUARE, budget=budget).tell(directory, 0, 1.0)
            rsm.Study(None, SQUARE, budget=budget).tell(directory, None, 1.0, {"a": 0.5, "b": 0.5})
            assert len(rsm.Study(None, SQUARE, budget=budget).ask(directory)) == 2
        return len(read)

    assert rows_read(60) == rows_read(600)


def test_a_run_is_filed_under_the_settings_that_it_really_had(tmp_path):
    study = rsm.Study(None, {"dose": (0, 1), "rule": rsm.Choice(["x", "y"])}, response="y", budget=20)
    first, second, *_ = study.ask(tmp_path)
    with pytest.raises(rsm.InputError, match=r"settings=\{'dose': 0.123\}"):
        study.tell(tmp_path, 0, {"y": 1.0, "dose": 0.123})
    study.tell(tmp_path, 0, {"y": 1.0, "dose": 0.123}, settings={"dose": 0.123})
    study.tell(tmp_path, 1, second | {"y": 3.0, "dose": round(second["dose"], 7)})
    with pytest.raises(rsm.InputError, match="correct=True"):
        study.tell(tmp_path, 0, {"y": 2.0})
    study.tell(tmp_path, 0, {"y": 2.0}, correct=True)
    runs = rsm.load(tmp_path).runs
    assert runs["dose"].values.tolist() == [0.123, second["dose"]] and runs["y"].values.tolist() == [2, 3]
    assert runs["rule"].values[0] == first["rule"]


@pytest.mark.parametrize(
    ("run", "settings", "cause"),
    [
        (0, {"c": 1}, "no factor"),
        (0, {"a": "high"}, "not on its scale"),
        (0, {"a": float("nan")}, "not on its scale"),
        (0, [0.1, 0.2], "must map"),
        (None, {"a": 0.5}, "needs a value of 'b'"),
        (None, None, "give its settings"),
        (10**30, None, "does not await"),
    ],
)
def test_bad_settings_are_refused_and_store_nothing(tmp_path, run, settings, cause):
    study = rsm.Study(None, SQUARE, budget=20)
    study.ask(tmp_path)
    with pytest.raises(rsm.InputError, match=cause):
        study.tell(tmp_path, run, 1.0, settings)
    assert rsm.load(tmp_path).runs.sizes["run"] == 0


def test_ones_own_runs_join_the_model_and_cost_no_budget(tmp_path):
    earlier = {"a": [0.1, 0.9], "b": [0.1, 0.9], "y": [0.3, 0.45]}
    study = rsm.Study(None, SQUARE, response="y", budget=30, earlier=earlier)
    study.tell(tmp_path, None, 0.0, {"a": 0.3, "b": 0.6})
    study.ask(tmp_path)
    study.tell(tmp_path, None, 0.8, {"a": 1.2, "b": 0.6, "seed": 7})
    result = finish(rsm.Study(None, SQUARE, response="y", budget=30, earlier=earlier), tmp_path)
    assert result.runs.sizes["run"] == 34 == len(result.model.surrogate.sites.runs) and "4 were made outside" in str(
        result
    )


def test_a_fresh_run_at_another_setting_confirms_nothing(tmp_path):
    study = rsm.Study(None, SQUARE, budget=60)
    best = finish(study, tmp_path).optimum
    study.tell(tmp_path, 54, 0.5, {"a": 1.0}, correct=True)
    result = rsm.load(tmp_path)
    assert (best.runs, result.optimum.runs, result.optimum.x) == (6, 5, best.x)
    assert result.optimum.mean == pytest.approx(result.runs["response"].values[55:].mean())


def test_a_correction_reaches_the_next_plan(tmp_path):
    plans = []
    for name, first in (("corrected", 50.0), ("right", None)):
        study, directory = rsm.Study(None, SQUARE, budget=100), tmp_path / name
        pilot = study.ask(directory)
        for run in pilot:
            study.tell(directory, run["run"], first if first and not run["run"] else value(run))
        study._last_desk._planner.plan(Store(directory).read()[1])  # which tunes a model on what was told so far
        study.tell(directory, 0, value(pilot[0]), correct=True)
        plans.append(study.ask(directory))
    assert plans[0] == plans[1]


def test_a_result_under_another_name_is_refused_early_and_fails_later(tmp_path):
    study = rsm.Study(None, SQUARE, budget=100)
    study.ask(tmp_path)
    study.tell(tmp_path, 0, {"cost": 1.0})
    with pytest.raises(rsm.InputError, match=r"'cost' in one run and 'code' in another.*response="):
        study.tell(tmp_path, 1, {"code": 3})
    for number in range(1, 12):
        study.tell(tmp_path, number, {"cost": 1.0})
    with pytest.raises(rsm.InputError, match="does not return 'cost'"):
        study.tell(tmp_path, 12, {"code": 3})


@pytest.fixture
def told(tmp_path):
    """A study with its pilot in, and its file's bytes."""
    study = rsm.Study(None, SQUARE, budget=60)
    for run in study.ask(tmp_path):
        study.tell(tmp_path, run["run"], 0.123456 if run["run"] == 5 else value(run))
    return study, (tmp_path / "study.sqlite").read_bytes()


def test_no_flipped_bit_goes_unnoticed(tmp_path, told):
    whole, path, refused = Store(tmp_path).read(), tmp_path / "study.sqlite", 0
    used = np.flatnonzero(np.frombuffer(told[1], np.uint8))
    rng = np.random.default_rng(0)
    for place in [*range(100), *rng.choice(used, 1200)]:
        damaged = bytearray(told[1])
        damaged[place] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            assert Store(tmp_path).read() == whole, place
        except (rsm.StudyError, rsm.InputError):
            refused += 1
    assert refused > 500


def test_a_damaged_run_is_named_and_the_study_goes_on_from_the_rest(tmp_path, told, folder):
    study, content = told
    before = rsm.load(tmp_path).runs
    (tmp_path / "study.sqlite").write_bytes(damaged := content.replace(b"0.123456", b"0.923456"))
    for call in (rsm.load, study.ask):
        with pytest.raises(rsm.StudyError, match=r"damage in run 5; .* rsm repair"):
            call(tmp_path)
    assert "dropped 1 (5)" in folder.rsm("repair", tmp_path).stdout
    assert (
        rsm.load(tmp_path).runs.equals(before.drop_sel(run=5))
        and (tmp_path / "damaged-1.sqlite").read_bytes() == damaged
    )
    assert rsm.repair(tmp_path).copy is None and finish(study, tmp_path).runs.sizes["run"] == 60


def test_a_damaged_page_costs_only_its_own_runs(tmp_path):
    study = rsm.Study(None, SQUARE, budget=2000, round_size=200)
    count = len(study.ask(tmp_path))
    content = bytearray((tmp_path / "study.sqlite").read_bytes())
    with sqlite3.connect(tmp_path / "study.sqlite") as database:
        middle = database.execute("SELECT x FROM runs WHERE id = 300").fetchone()[0].encode()
    database.close()
    page = content.index(middle) // 4096 * 4096
    content[page : page + 4096] = bytes(4096)
    (tmp_path / "study.sqlite").write_bytes(content)
    assert count - 80 < rsm.repair(tmp_path).kept == len(study.ask(tmp_path)) < count


def test_status_fits_no_model(tmp_path, told, folder):
    told[0].ask(tmp_path)
    history = Store(tmp_path).read()[1]
    found = json.loads(folder.rsm("status", tmp_path, "--json").stdout)
    assert (found["done"], found["pending"], found["budget"]) == (18, len(history.pending()), 60)
    assert found["best"] == history.best() and not found["running"]
    assert folder.rsm("status", tmp_path).stdout.startswith("Unfinished, with no driver: 18/60 runs, 0 failed")


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    result = rsm.Study(lambda a, seed: a, {"a": (0, 1)}, budget=13).run("~/odd ?#% name", workers=0, progress=False)
    result.runs.to_dataframe()[["a", "response"]].to_csv(tmp_path / "home/runs.csv", index=False)
    result.model.save("~/model.nc")
    assert rsm.Kriging.load("~/model.nc") and rsm.fit("~/runs.csv", "response").runs.sizes["run"] == 13
    assert rsm.Study(None, {"a": (0, 1)}, budget=13, earlier="~/odd ?#% name").ask("~/next")
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
