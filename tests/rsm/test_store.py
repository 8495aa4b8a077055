"""Resuming, extending and refusing."""

import shutil
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import rsm
from rsm.study.identity import Identity
from rsm.study.lock import locked
from rsm.study.store import Store
from rsm.workers.modules import SCRIPT as SCRIPT_NAME

SQUARE = {"a": (0, 1), "b": (0, 1)}
STORED = Path(__file__).parent / "stored"


def bowl(a, b, seed):
    return (a - 0.3) ** 2 + (b - 0.6) ** 2 + 0.02 * np.random.default_rng(seed).standard_normal()


def run(directory, simulate=bowl, factors=SQUARE, keep_runs=False, **options):
    study = rsm.Study(simulate, factors, **{"budget": 30} | options)
    return study.run(directory, workers=0, progress=False, keep_runs=keep_runs)


def same_runs(first, second):
    xr.testing.assert_equal(first.drop_vars("wall_seconds"), second.drop_vars("wall_seconds"))


def test_interrupted_studies_resume_to_the_same_answer(tmp_path, monkeypatch):
    monkeypatch.setattr("rsm.study.replay._SECONDS_TO_SPARE", 0)  # as for slow runs
    calls = []

    def interrupted(a, b, seed):
        calls.append(seed)
        if len(calls) % 13 == 0:
            raise KeyboardInterrupt
        return bowl(a, b, seed)

    for attempt in range(8):  # each but the first replays one run
        with pytest.raises(KeyboardInterrupt):
            run(tmp_path / "parts", interrupted, budget=100)
        assert rsm.load(tmp_path / "parts").runs.sizes["run"] == 12 + 11 * attempt
    assert "unfinished" in str(rsm.load(tmp_path / "parts"))
    resumed = run(tmp_path / "parts", interrupted, budget=100)
    whole = run(tmp_path / "whole", budget=100)
    same_runs(resumed.runs, whole.runs)
    assert resumed.optimum == whole.optimum and len(calls) == 116


@pytest.mark.slow
def test_a_larger_budget_extends_and_a_smaller_one_loses_nothing(tmp_path):
    first = run(tmp_path)
    nudged = run(tmp_path, budget=32)
    assert nudged.optimum.x == first.optimum.x and nudged.optimum.runs == 5
    extended = run(tmp_path, budget=70)
    same_runs(extended.runs.isel(run=slice(30)), first.runs)
    assert len(set(extended.runs["seed"].values)) == 70 and extended.optimum.runs == 7
    assert run(tmp_path).optimum == extended.optimum


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"factors": {**SQUARE, "c": (0, 1)}, "simulate": lambda a, b, c, seed: bowl(a, b, seed)}, "the factors"),
        ({"seed": 1}, "the seed"),
        ({"simulate": lambda a, b, seed: bowl(a, b, seed) + 1e-9}, "the simulator"),
    ],
)
def test_a_changed_study_is_refused_unless_its_runs_are_kept(tmp_path, change, named):
    first = run(tmp_path)
    with pytest.raises(rsm.InputError, match=f"{named}.*--keep-runs"):
        run(tmp_path, budget=60, **change)
    same_runs(rsm.load(tmp_path).runs, first.runs)
    kept = run(tmp_path, budget=60, keep_runs=True, **change)
    assert kept.runs.sizes["run"] == 60 and (kept.runs["a"][:30] == first.runs["a"]).all() and kept.optimum.confirmed
    assert run(tmp_path, budget=60, **change).optimum == kept.optimum


SCRIPT = """
import argparse, dataclasses, functools, random, threading, types
from pathlib import Path
import numba, numpy as np
import helper
NODES = np.arange(100)
DATA = Path(__file__).parent / "data.txt"
NAMES, LOCK, UNUSED = {"x", "y", "z"}, threading.Lock(), 1
helper.SCALE = 2
ARGS, RNG = argparse.Namespace(noise=0.1, budget=40), random.Random()
from scipy.stats import expon
GAPS, CHAIN = expon(scale=2), "end"
for _ in range(500):
    CHAIN = types.SimpleNamespace(rest=CHAIN)

@dataclasses.dataclass
class Settings:
    rate: float
    def twice(self):
        return 2 * self.rate

@numba.njit
def compiled(x):
    return x + 3

@functools.cache
def cached():
    return 4

def make(offset):
    settings = Settings(0.5)
    def simulate(a, seed, power=2):
        import lazy
        class Local:
            size: int = 1
        RNG.seed(seed), ARGS.noise, GAPS.rvs(), CHAIN
        return len(NODES), DATA, NAMES, LOCK, helper.work(), settings.twice(), offset, compiled(a), cached(), lazy.VALUE
    return simulate

simulate = make(7)
BUDGET = 30
"""
FILES = {
    "s.py": SCRIPT,
    "helper.py": "import deep\nSCALE = 1\ndef work():\n    return SCALE\n",
    "deep.py": "DEPTH = 1\n",
    "lazy.py": "VALUE = 1\n",
}


def parts(directory, monkeypatch, old="", new=""):
    import runpy

    from rsm.workers.fingerprint import Fingerprint

    directory.mkdir()
    assert not old or any(old in text for text in FILES.values())
    for name, text in FILES.items():
        (directory / name).write_text(text.replace(old, new))
    monkeypatch.syspath_prepend(directory)
    try:
        return Fingerprint(runpy.run_path(str(directory / "s.py"), run_name=SCRIPT_NAME)["simulate"]).digests
    finally:
        for name in ("helper", "deep"):
            del sys.modules[name]


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("arange(100)", "arange(101)", True),
        ("make(7)", "make(8)", True),
        ("Settings(0.5)", "Settings(0.6)", True),
        ("2 * self", "3 * self", True),
        ("x + 3", "x + 4", True),
        ("return 4", "return 5", True),
        ("power=2", "power=3", True),
        ("data.txt", "other.txt", True),
        ("helper.SCALE = 2", "helper.SCALE = 3", True),
        ("DEPTH = 1", "DEPTH = 2", True),
        ("VALUE = 1", "VALUE = 2", True),
        ("noise=0.1", "noise=0.2", True),
        ("scale=2", "scale=3", True),
        ('"end"', '"other"', True),
        ("", "", False),
        ("budget=40", "budget=80", False),
        ("BUDGET = 30", "BUDGET = 60", False),
        ("Lock(), 1", "Lock(), 2", False),
        ("        import lazy", '        """Said."""\n        # noted\n\n        import lazy', False),
        ("DEPTH = 1", "# noted\nDEPTH = 1", False),
        ("import helper\n", "import helper\n# noted\n", False),
    ],
)
def test_what_counts_as_a_changed_simulator(tmp_path, monkeypatch, old, new, counts):
    identity = Identity([parts(tmp_path / "here", monkeypatch)])
    assert bool(identity.changes(parts(tmp_path / "moved", monkeypatch, old, new), tmp_path)) == counts


def test_a_module_edited_after_its_import_is_refused(folder):
    folder.write("model.py", "def work(a, seed):\n    return a\n")
    script = """
        import pathlib, model, rsm
        study = rsm.Study(model.work, {"a": (0, 1)}, budget=13)
        study.run("first", workers=0)
        pathlib.Path("model.py").write_text("def work(a, seed): return -a")
        study.run("second", workers=0)
    """
    folder.write("s.py", script)
    assert "model.py was edited after it was imported" in folder.python("s.py").stderr
    assert rsm.load(folder.path / "first").optimum.x == {"a": 0}


def test_a_second_driver_is_refused(tmp_path):
    with locked(Store(tmp_path)), pytest.raises(rsm.StudyError, match=r"another process.*driver\.lock"):
        run(tmp_path)
    (tmp_path / "other" / "driver.lock").mkdir(parents=True)
    with pytest.raises(rsm.StudyError, match=r"driver\.lock"):
        run(tmp_path / "other")


def test_results_that_are_told_at_once_wait_their_turn(tmp_path):
    study = rsm.Study(None, SQUARE, budget=60)
    asked = study.ask(tmp_path)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda each: study.tell(tmp_path, each["run"], each["a"]), asked))
    runs = rsm.load(tmp_path).runs
    assert runs.sizes["run"] == len(asked) and (runs["response"] == runs["a"]).all()


def test_a_store_that_is_cut_short_anywhere_says_so(tmp_path):
    whole = (STORED / "study-1" / "study.sqlite").read_bytes()
    for size in range(100, len(whole), 509):
        (tmp_path / "study.sqlite").write_bytes(whole[:size])
        with pytest.raises(rsm.StudyError, match=r"cannot read.*restore it"):
            rsm.load(tmp_path)


def test_a_finished_study_says_that_nothing_ran_and_keeps_its_versions(tmp_path, monkeypatch, capsys):
    first = run(tmp_path).study.versions
    monkeypatch.setattr("rsm.study.definition.python_version", lambda: "4.0")
    assert rsm.Study(bowl, SQUARE, budget=30, timeout=5).run(tmp_path, workers=0).study.versions == first
    assert "Nothing ran" in capsys.readouterr().out
    assert run(tmp_path, budget=32).study.versions == first | {"python": f"{first['python']}, 4.0"}


def test_when_every_early_run_fails_the_study_stops_and_can_be_mended(tmp_path):
    def broken(a, b, seed):
        return a / 0

    with pytest.raises(
        rsm.StudyError, match=r"(?s)first 12 runs all failed.*return a / 0.*ZeroDivisionError"
    ) as raised:
        run(tmp_path, broken, budget=200)
    assert "outcome.py" not in str(raised.value)
    assert "Too few settings" in str(rsm.load(tmp_path)) and rsm.load(tmp_path).report().exists()
    assert (run(tmp_path).runs["status"] == "ok").all()


def test_a_store_that_cannot_be_written_stops_the_study(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(rsm.StudyError, match="cannot write"):
        run(tmp_path / "file" / "study")


def test_stores_that_cannot_be_read_are_refused_and_left_alone(tmp_path):
    with pytest.raises(rsm.InputError, match="holds no study"):
        rsm.load(tmp_path)
    shutil.copytree(STORED / "study-1", tmp_path / "new")
    database = sqlite3.connect(tmp_path / "new" / "study.sqlite")
    database.execute("PRAGMA user_version = 99")
    database.close()
    with pytest.raises(rsm.InputError, match="upgrade rsm"):
        run(tmp_path / "new")
    (tmp_path / "study.sqlite").write_text("not a database" * 100)
    with pytest.raises(rsm.StudyError, match="cannot read"):
        run(tmp_path)
    assert (tmp_path / "study.sqlite").read_text() == "not a database" * 100


def test_a_study_of_format_1_opens_whole_and_extends(tmp_path):
    shutil.copytree(STORED / "study-1", tmp_path, dirs_exist_ok=True)
    result = rsm.load(tmp_path)
    good = result.runs.where(result.runs["status"] == "ok", drop=True)
    assert (result.runs.sizes["run"], result.response, result.constraints) == (40, "cost", {"load": (None, 5.0)})
    assert 0 < good.sizes["run"] < 40 and "overflow" in str(result)
    np.testing.assert_allclose(good["load"], good["rate"] * good["n"])
    assert result.optimum.mean == pytest.approx(good["cost"].values[-4:].mean())
    factors = {"rate": rsm.Factor(0.01, 1, log=True), "n": rsm.Factor(1, 9, integer=True)}
    more = rsm.Study(None, factors, response="cost", constraints={"load": (None, 5)}, budget=60).ask(tmp_path)
    assert more[0]["run"] == 40 and not {asked["seed"] for asked in more} & set(result.runs["seed"].values)


def test_a_study_of_format_2_opens_whole_and_stays_finished(tmp_path):
    shutil.copytree(STORED / "study-2", tmp_path, dirs_exist_ok=True)
    result, today = rsm.load(tmp_path), {"a": 0.9, "b": 0.1}
    assert (result.runs.sizes["run"], result.stop_reason) == (45, "the gap came within the tolerance")
    assert (result.optimum.gain.x, result.optimum.gain.runs) == (today, 3)
    assert result.optimum.gain.difference == pytest.approx(bowl(**today, seed=0) - bowl(**result.optimum.x, seed=0))
    assert not rsm.Study(None, SQUARE, budget=60, common_seeds=True, start=today, tolerance=0.01).ask(tmp_path)


def test_a_study_of_format_3_opens_whole_and_stays_finished(tmp_path):
    shutil.copytree(STORED / "study-3", tmp_path, dirs_exist_ok=True)
    result = rsm.load(tmp_path)
    fresh = result.runs["y"].values[-result.optimum.runs :]
    assert result.runs["round"].values[0] == -2 and result.study.timed and result.study.budget is None
    assert result.optimum.x["days"] == 100 and result.optimum.mean == pytest.approx(fresh.mean())
    factors, limit = SQUARE | {"days": rsm.Fidelity(10, 100)}, {"run_cost": "work", "run_cost_limit": 2500}
    assert not rsm.Study(None, factors, response="y", **limit).ask(tmp_path)


@pytest.mark.parametrize(
    ("name", "points", "expected"),
    [
        ("model-1.nc", [0.25], [[1.59207069], [0.0522988567], [0.131474459]]),
        (
            "model-1-negative-log.nc",
            [0.25, 0.6],
            [[-2.60822122, -11.4650321], [0.145400893, 0.820433012], [0.394053249, 1.68045034]],
        ),
        ("model-2.nc", [0.25, 0.6], [[1.29321485, 2.64655753], [0.236981724, 0.519499777], [0.645156059, 1.43397118]]),
        (
            "model-2-steady-hazard.nc",
            [[0.25, 0.6], [0.7, 0.2]],
            [[317978.211, 317978.681], [128658.0, 128658.002], [1754613.81, 1754613.84]],
        ),
        (
            "model-2-step.nc",
            [[0.25, 0.6], [0.7, 0.2]],
            [[0.00422358236, 0.52062442], [0.00197577034, 0.00211040196], [0.00332786617, 0.00387632384]],
        ),
        (
            "model-3.nc",
            [0.25, 0.6],
            [[1.55413417, 3.34506441], [0.0582220754, 0.0721498059], [0.152120645, 0.176028917]],
        ),
    ],
)
def test_saved_models_predict_as_they_did(name, points, expected, tmp_path):
    model = rsm.Kriging.load(STORED / name)
    model.save(tmp_path / "again.nc")
    for opened in (model, rsm.Kriging.load(tmp_path / "again.nc")):
        (mean, std), (old_mean, old_std, old_noise) = opened.predict(points, return_std=True), np.array(expected)
        assert (np.abs(mean - old_mean) < 0.1 * old_std).all()  # what a nearly straight link may ignore
        np.testing.assert_allclose([std, opened.noise_std(points)], [old_std, old_noise], rtol=0.03)
        assert np.isfinite(opened.assess().r2) and opened.diagnostics.converged
