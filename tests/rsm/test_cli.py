import io
import json
import signal
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rsm
from rsm.cli import main

SCRIPT = """
import random
import rsm

def simulate(rate, seed):
    return {"cost": (rate - 0.3) ** 2 + random.Random(seed).gauss(0, 0.01), "wait": rate}

study = rsm.Study(
    simulate,
    {"rate": rsm.Factor(0.1, 1, log=True)},
    response="cost",
    budget=30,
)
"""


@pytest.fixture
def command(folder, monkeypatch, capsys):
    """Runs the command line in this process, and gives its output and its exit status or error message."""
    monkeypatch.chdir(folder.path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["rsm", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return capsys.readouterr().out, ended.value.code

    return call


def test_run_then_report(folder, command):
    folder.write("s.py", SCRIPT)
    output, status = command("run", "s.py", "--workers", 0, "--budget", 40)
    assert status == 0 and "40/40 runs" in output and output.endswith("Report: results/s/report.html\n")
    Path("results/s/report.html").unlink()
    found = json.loads(command("report", "results/s", "--json")[0])
    assert found["optimum"]["x"]["rate"] == pytest.approx(0.3, abs=0.05) and Path("results/s/report.html").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rsm.Factor(0.1, 1, log=True)", "(1, 0)", "factor 'rate': a factor needs low < high"),
        ("Factor(0.1", "Factor(0", '"rate": rsm.Factor(0, 1, log=True)},): a log scale needs low > 0'),
        ("budget=30", "budget=5", "give at least 13"),
        ('response="cost"', 'response="cots"', "does not return 'cots'; it returns cost, wait"),
        ('response="cost",', "", "name the one to model"),
        ("budget=30", 'budget=30, constraints={"delay": (None, 1)}', "does not return 'delay'"),
        ("budget=30", 'budget=30, constraints={"wait": (2, 1)}', "constraint 'wait'"),
        ("budget=30", 'budget=30, goal="minimise"', "goal must be one of"),
        ("rate, seed):", "rate):", "no 'seed' argument"),
        ("rate, seed):", "speed, seed):", "do not match the factors"),
        ("    return {", "    _ = {", "returned None"),
        ("study = ", "other = ", "defines no study"),
        ("30,\n)", "30,\n)\nstudy.run()", "calls study.run() itself"),
        ("    simulate,", "    rsm.Command(['./missing', '{rate}']),", "cannot start './missing'"),
        ("    simulate,", "    rsm.Command(['./sim']),", "never gets the factor 'rate'"),
    ],
)
def test_bad_input_gets_one_line(folder, command, old, new, message):
    folder.write("s.py", SCRIPT.replace(old, new))
    error = command("run", "s.py", "--workers", 0)[1]
    assert message in error and "\n" not in error
    assert not Path("results/s").exists() or rsm.load("results/s").runs.sizes["run"] <= 12


def test_an_error_in_the_script_shows_the_users_code_alone(folder):
    folder.write("s.py", "import rsm\nnodes = int('many')\n")
    done = folder.rsm("run", "s.py")
    assert done.returncode == 1 and "nodes = int('many')" in done.stderr and done.stderr.count('File "') == 1


def test_init_writes_the_main_study_and_overwrites_nothing(command):
    assert command("init", "s.py")[1] == 0
    assert Path("s.py").read_text() == (Path(__file__).parents[2] / "studies/calibrate_wpl.py").read_text()
    assert "already exists" in command("init", "s.py")[1]


def test_help_and_import_load_nothing_heavy(folder):
    code = "import sys, rsm.cli; rsm.Study, rsm.Kriging; print({'dask', 'matplotlib', 'emcee'} & set(sys.modules))"
    assert folder.python("-c", code).stdout == "set()\n"


def test_design_then_fit(command):
    output, _ = command("design", "=SUM(A1)=1:100:log", "n=1:9:integer", "-n", 17, "--response", "y")
    table = pd.read_csv(io.StringIO(output))
    assert list(table) == ["'=SUM(A1)", "n", "y"] and len(table) == 34 and table["n"].dtype == int
    table["y"] = (np.log10(table.iloc[:, 0]) - 1) ** 2 + (table["n"] - 4) ** 2 / 9 + np.tile([0.01, -0.01], 17)
    table.loc[3, "y"] = np.nan
    table.to_csv("runs.csv", index=False)
    options = ["fit", "runs.csv", "--response", "Y", "--log", "=SUM(A1)", "--integer", "n", "--goal", "minimize"]
    found = json.loads(command(*options, "--json")[0])
    assert list(found["optimum"]["x"].values()) == [pytest.approx(10, rel=0.2), 4] and found["runs"]["failed"] == 1
    Path("results/runs-fit/confirm.csv").write_text("filled in")
    output, _ = command(*options)
    assert "unconfirmed" in output and Path("results/runs-fit/confirm.csv").read_text() == "filled in"
    assert pd.read_csv("results/runs-fit/confirm-2.csv")["n"].tolist() == [4] * found["optimum"]["runs_to_confirm"]
    fresh = pd.read_csv("results/runs-fit/confirm-2.csv")
    fresh.assign(y=np.resize([0.02, -0.01], len(fresh))).to_csv("fresh.csv", index=False, float_format="%.5g")
    output, _ = command(*options, "--fresh", "fresh.csv")
    assert f"from {len(fresh)} fresh run" in output and "would confirm" not in output


def test_no_repeated_option_is_dropped(command):
    assert command("design", "a=0:1", "--response", "y", "--response", "z")[0].startswith("a,y,z")
    twice = ["--constraint", "z=1:", "--constraint", "z=:5"]
    assert "names 'z' twice" in command("fit", "runs.csv", "--response", "y", *twice)[1]
    assert "names 'y' twice" in command("fit", "runs.csv", "--response", "y=minimize", "--response", "y=maximize")[1]
