"""Unlike runs are never mixed, and an outage is no fault of the settings."""

import contextlib
import os
import random
import shutil
import sqlite3
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import rsm
from rsm.runs.runs import Run
from rsm.study.doubts import Doubts

LINE, SQUARE = {"a": (0, 1)}, {"a": (0, 1), "b": (0, 1)}
PROJECT = {
    "target.txt": "0.2",
    "rare.txt": "0.3",
    "library/model/__init__.py": "",
    "library/model/core.py": "def cost(a, target):\n    return (a - target) ** 2 + 0.4 * (a > 2)\n",
    "studies/s.py": """
import os, numpy as np, rsm
from model.core import cost
WEIGHTS = {"x": 1, "y": 2}
def simulate(a, seed):
    with open("log.txt", "a") as log:
        log.write("x")
    open("log.txt").read(), open("rare.txt").read()
    first = next(iter(WEIGHTS.values())) * float(os.environ.get("SCALE", 1))
    return first * cost(a, float(open("target.txt").read())) + np.random.default_rng(seed).normal(0, 0.02)
study = rsm.Study(simulate, {"a": (0, 1)}, budget=int(os.environ["BUDGET"]))
study.run("out", workers=int(os.environ["WORKERS"]))
""",
}


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr("rsm.study.replay._FIRST_PAUSE", (0.001, 0.001))


def run(directory, simulate, factors=SQUARE, workers=0, keep_runs=False, **options):
    return rsm.Study(simulate, factors, **options).run(directory, workers=workers, progress=False, keep_runs=keep_runs)


def bowl(a, b, seed):
    return (a - 0.3) ** 2 + (b - 0.6) ** 2 + np.random.default_rng(seed).normal(0, 0.02)


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 1])
def test_what_a_simulator_uses_may_not_change(folder, workers):
    def start(budget, **more):
        variables = {"PYTHONPATH": "library", "BUDGET": str(budget), "WORKERS": str(workers)}
        return folder.python("studies/s.py", env=os.environ | variables | more)

    for name, text in PROJECT.items():
        folder.write(name, text)
    assert start(13).returncode == 0
    edits = [
        ("rare.txt", "0.3", "0.9", "the file rare.txt"),  # these two change no stored run
        ("library/model/core.py", "0.4", "0.55", "module model.core"),
        ("studies/s.py", '{"x": 1, "y": 2}', '{"y": 2, "x": 1}', "and now gives"),
    ]
    for name, old, new, cause in edits:
        folder.write(name, PROJECT[name].replace(old, new))
        assert cause in start(20).stderr
        folder.write(name, PROJECT[name])
    assert "and now gives" in start(20, SCALE="2").stderr
    stored = rsm.load(folder.path / "out")
    assert (stored.runs.sizes["run"], stored.study.budget) == (13, 13)
    assert start(15).stderr == ""


def _save_parquet(path, fee):
    pd.DataFrame({"fee": [fee]}).to_parquet(path)


def _save_hdf5(path, fee):
    with h5py.File(path, "w") as file:
        file["fee"] = fee


def _save_sqlite(path, fee):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(f"DROP TABLE IF EXISTS fees; CREATE TABLE fees AS SELECT {fee}")


def _from_hdf5():
    with h5py.File(os.path.join("data", "fees.h5")) as file:
        return file["fee"][()]


def _from_sqlite():
    with contextlib.closing(sqlite3.connect("file:data/fees.db?mode=ro", uri=True)) as database:
        return database.execute("SELECT * FROM fees").fetchone()[0]


@pytest.mark.parametrize(
    ("name", "save", "read"),
    [
        ("fees.parquet", _save_parquet, lambda: pd.read_parquet("data/fees.parquet").fee[0]),
        ("fees.h5", _save_hdf5, _from_hdf5),
        ("fees.db", _save_sqlite, _from_sqlite),
        ("fees.sh", lambda path, fee: path.write_text(f"exit {fee}"), lambda: os.system("sh data/fees.sh > log")),
    ],
)
def test_an_input_that_python_does_not_open_may_not_change(tmp_path, monkeypatch, name, save, read):
    """No stored run depends on it, so no replay could tell."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    save(tmp_path / "data" / name, 5)
    for budget in (13, 14):
        run("out", lambda a, seed: a + 0 * read(), LINE, budget=budget)
    save(tmp_path / "data" / name, 7)
    with pytest.raises(rsm.InputError, match=f"the file {name}"):
        run("out", lambda a, seed: a + 0 * read(), LINE, budget=20)


@pytest.mark.parametrize("corner", [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_replays_are_spread_over_the_settings(tmp_path, monkeypatch, corner):
    def simulate(a, b, seed):
        return bowl(a, b, seed) + ((round(a), round(b)) == corner) * float(os.environ["FEE"])

    monkeypatch.setenv("FEE", "0")
    run(tmp_path, simulate, budget=30)
    monkeypatch.setenv("FEE", "1")
    with pytest.raises(rsm.InputError, match="and now gives"):
        run(tmp_path, simulate, budget=40)


def test_a_simulator_that_works_in_a_small_part_of_its_box_may_go_on(tmp_path):
    def simulate(a, b, seed):
        return float(bowl(a, b, seed)) / (a > 0.8 and b > 0.5)

    with pytest.raises(rsm.StudyError, match=r"first 12 runs all failed.*run the study again"):
        run(tmp_path, simulate, budget=120, seed=8)
    best = run(tmp_path, simulate, budget=120, seed=8).optimum
    assert best.confirmed and best.x == pytest.approx({"a": 0.85, "b": 0.6}, abs=0.12)


def test_a_helper_behind_a_command_may_not_change_but_its_log_may(folder):
    folder.write("log.txt", "a trial\n")
    folder.write("helper", "0.2")
    code = "import sys; _, log, a = sys.argv; print(a, file=open(log, 'a')); "
    code += "print((float(a) - float(open(log[:-7] + 'helper').read())) ** 2)"
    command = rsm.Command([sys.executable, "-S", "-c", code, folder.path / "log.txt", "{a}"])
    for budget in (13, 15):
        run(folder.path / "out", command, LINE, budget=budget)
    folder.write("helper", "0.3")
    with pytest.raises(rsm.InputError, match=r"gave response [\d.e-]+, and now gives"):
        run(folder.path / "out", command, LINE, budget=20)
    run(folder.path / "out", command, LINE, budget=20, keep_runs=True)
    assert run(folder.path / "out", command, LINE, budget=24).runs.sizes["run"] == 24


@pytest.mark.parametrize("simulate", [lambda a, seed: a + random.random(), lambda a, seed: a * 0 + random.randrange(9)])
def test_a_simulator_that_never_repeats_itself_resumes(tmp_path, simulate):
    random.seed(0)
    for budget in (14, 16, 18):
        assert run(tmp_path, simulate, LINE, budget=budget).runs.sizes["run"] == budget


def test_a_study_of_format_1_resumes_only_with_its_own_simulator(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "simulator.queueing", raising=False)
    shutil.copytree(Path(__file__).parent / "stored" / "study-1", tmp_path, dirs_exist_ok=True)
    stored = {run.seed: run.responses for run in rsm.load(tmp_path).all_runs.rows}
    factors = {"rate": rsm.Factor(0.01, 1, log=True), "n": rsm.Factor(1, 9, integer=True)}

    def resume(shift):
        def simulate(rate, n, seed):
            given = stored.get(seed, {"cost": rate, "load": rate * n})
            return {name: value + shift for name, value in given.items()}

        return run(tmp_path, simulate, factors, response="cost", constraints={"load": (None, 5)}, budget=44)

    with pytest.raises(rsm.InputError, match="and now gives"):
        resume(1)
    assert resume(0).runs.sizes["run"] == 44


def same_runs(first, second):
    return first.runs.drop_vars("wall_seconds").equals(second.runs.drop_vars("wall_seconds"))


def licensed(calls, down):
    """Its calls are counted in a file, and those whose number is in ``down`` fail."""

    def simulate(a, b, seed):
        with open(calls, "a") as file:
            file.write("x")
        if os.path.getsize(calls) in down:
            raise OSError("licence server unreachable")
        return bowl(a, b, seed)

    return simulate


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return run(tmp_path_factory.mktemp("study"), bowl, budget=50, round_size=8)


@pytest.mark.slow
@pytest.mark.parametrize("down", [range(1, 6), range(20, 22), range(20, 38), range(49, 53)], ids=str)
def test_an_outage_that_passes_leaves_no_trace(tmp_path, undisturbed, down):
    assert same_runs(run(tmp_path / "study", licensed(tmp_path / "calls", down), budget=50, round_size=8), undisturbed)


@pytest.mark.parametrize("workers", [0, 2])
def test_an_outage_that_lasts_stops_the_study_and_costs_nothing(tmp_path, undisturbed, workers):
    simulate, options = (
        licensed(tmp_path / "calls", range(25, 1000)),
        {"budget": 50, "round_size": 8, "workers": workers},
    )
    for _ in range(2):
        with pytest.raises(rsm.StudyError, match=r"(?s)worked before now fail.*licence server"):
            run(tmp_path / "study", simulate, **options)
        statuses = rsm.load(tmp_path / "study").runs["status"].values.tolist()
        assert set(statuses) == {"ok"} and len(statuses) <= 24
    (tmp_path / "calls").write_text("x" * 1000)
    assert same_runs(run(tmp_path / "study", simulate, **options), undisturbed)


def test_a_run_that_began_before_a_failure_does_not_vouch_for_it():
    doubts, failed = Doubts(), Run(3, 0, {}, 0, "failed")
    doubts.hold(failed)
    assert doubts.saw_success(seconds=60) == [] and doubts.held
    assert doubts.saw_success(seconds=0) == [failed] and not doubts.held and not doubts.take_retries()
