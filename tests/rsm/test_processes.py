"""Real processes, all on loopback."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
import xarray as xr
from distributed import Client

import rsm
from rsm.workers import clusters

SQUARE = {"a": (0, 1), "b": (0, 1)}
MODEL = """
import os, pathlib, time
import numpy as np
CENTRE = None

def mean(a, b):
    import shape
    return shape.square(a - CENTRE) + shape.square(b - 0.6)

def run(a, b, seed):
    gate = os.environ.get("GATE")
    if gate:  # runs wait here, once the test has seen enough of them
        pathlib.Path(gate, f"{seed}-{os.getpid()}").touch()
        while len(os.listdir(gate)) > 25 and not os.path.exists(f"{gate}.open"):
            time.sleep(0.02)
    np.random.seed(seed)
    time.sleep(0.002)
    return mean(a, b) + 0.02 * np.random.normal()
"""
SCRIPT = """
import sys
import model, rsm
model.CENTRE = float(sys.argv[1])
study = rsm.Study(lambda a, b, seed: model.run(a, b, seed), {"a": (0, 1), "b": (0, 1)}, budget=50, round_size=8)
"""
SIGNALLED = """
import pathlib, signal, threading, time
def watch(path=pathlib.Path("signal")):  # on Windows, one process cannot send Ctrl-C to just one other
    while not (path.exists() and (name := path.read_text())):
        time.sleep(0.05)
    signal.raise_signal(signal.Signals[name])
threading.Thread(target=watch, daemon=True).start()
"""
POSIX = os.name == "posix"
posix_only = pytest.mark.skipif(not POSIX, reason="Windows has no such thing")


@pytest.fixture
def project(folder):
    for name, text in {"s.py": SCRIPT, "model.py": MODEL, "shape.py": "def square(x):\n    return x * x\n"}.items():
        folder.write(name, text)
    (folder.path / "gate").mkdir()
    folder.gated = os.environ | {"GATE": str(folder.path / "gate")}
    return folder


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    def simulate(a, b, seed):
        return (a - 0.3) * (a - 0.3) + (b - 0.6) * (b - 0.6) + 0.02 * np.random.RandomState(seed).normal()

    study = rsm.Study(simulate, SQUARE, budget=50, round_size=8)
    return study.run(tmp_path_factory.mktemp("expected"), workers=0, progress=False)


def assert_same(directory, expected):
    found = rsm.load(directory)
    xr.testing.assert_equal(*(result.runs.drop_vars("wall_seconds") for result in (found, expected)))
    assert found.optimum == expected.optimum


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("workers", [1, 4])
def test_workers_do_not_change_the_study_and_no_main_guard_is_needed(project, expected, workers):
    project.write("s.py", f"{SCRIPT}study.run(workers={workers})")
    done = project.python("s.py", 0.3)
    assert (done.returncode, done.stderr) == (0, "")
    assert os.path.join("results", "study-1") in done.stdout and "50/50 runs, 0 failed, predicted best" in done.stdout
    assert_same(project.path / "results/study-1", expected)


@pytest.mark.slow
@pytest.mark.parametrize("stop", ["kill", "SIGINT", *["SIGTERM", "SIGHUP"] * POSIX])
def test_a_stopped_driver_loses_nothing_and_leaves_nothing_running(project, expected, stop):
    command = ["run", "s.py", "--workers", 2, "--", 0.3]
    project.write("s.py", SCRIPT + SIGNALLED)
    driver, directory = project.start("-m", "rsm", *command, env=project.gated), project.path / "results/s"
    project.until(lambda: len(os.listdir(project.path / "gate")) > 25 and rsm.load(directory).runs.sizes["run"] >= 24)
    children, stored = psutil.Process(driver.pid).children(recursive=True), rsm.load(directory).runs["seed"].values
    if stop == "kill":
        driver.kill()
    else:
        project.write("signal", stop)
    errors = driver.communicate(timeout=60)[1]
    assert driver.returncode != 0 and "Traceback" not in errors and (stop == "kill" or "resumes" in errors)
    project.until(lambda: not any(alive(child.pid) for child in children))
    (project.path / "gate.open").touch()
    (project.path / "signal").unlink(missing_ok=True)
    assert project.rsm(*command, env=project.gated).returncode == 0
    assert_same(directory, expected)
    started = [int(name.split("-")[0]) for name in os.listdir(project.path / "gate")]
    assert sum(started.count(seed) - 1 for seed in stored) <= 4  # those that are replayed


@pytest.mark.slow
def test_a_separate_cluster_with_no_shared_files_and_a_killed_worker(project, expected, tmp_path_factory):
    elsewhere, quiet = tmp_path_factory.mktemp("node"), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    file, local = (
        elsewhere / "scheduler.json",
        ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"],
    )
    project.start("-m", "dask", "scheduler", *local, "--port", 0, "--scheduler-file", file, cwd=elsewhere, **quiet)
    project.until(lambda: file.exists() and file.read_text().endswith("}"))

    def worker():
        options = [*local, "--scheduler-file", file, "--no-nanny", "--nthreads", 2]
        return project.start("-m", "dask", "worker", *options, cwd=elsewhere, env=project.gated, **quiet)

    driver = project.start("-m", "rsm", "run", "s.py", "--scheduler-file", file, "--", 0.3)
    assert "waiting for workers" in driver.stdout.readline()
    for name in ("s.py", "model.py", "shape.py"):
        (project.path / name).unlink()
    first = worker()
    project.until(lambda: len(os.listdir(project.path / "gate")) > 25)
    first.kill()
    pids = {int(name.split("-")[1]) for name in os.listdir(project.path / "gate")}
    project.until(lambda: not any(map(alive, pids)))
    (project.path / "gate.open").touch()
    worker()
    assert "Traceback" not in driver.communicate(timeout=120)[1] and driver.returncode == 0  # dask may log the loss
    assert_same(project.path / "results/s", expected)
    assert len(os.listdir(project.path / "gate")) > 50
    with Client(json.loads(file.read_text())["address"], set_as_default=False) as client:
        assert client.submit(abs, -1).result(30) == 1


@pytest.mark.slow
def test_runs_that_raise_hang_exit_crash_or_give_nan(tmp_path):
    pids = tmp_path / "pids"
    pids.mkdir()

    def simulate(a, b, seed):
        fault = int(a * 17)
        if fault == 1:
            (pids / str(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"]).pid)).touch()
            time.sleep(600)
        faults = {3: lambda: 1 / 0, 5: lambda: sys.exit(3), 7: lambda: os._exit(4), 9: lambda: np.nan}
        faults[11] = lambda: psutil.Process().kill()
        return faults.get(fault, lambda: -a + b + 0.01 * np.random.default_rng(seed).normal())()

    with clusters.local(4) as client:
        result = rsm.Study(simulate, SQUARE, budget=120, timeout=1).run(
            tmp_path / "study", client=client, progress=False
        )
        assert client.submit(abs, -1).result() == 1
    messages = "\n".join(result.runs["message"].values)
    for message in (
        "timed out after 1 s",
        "ZeroDivisionError",
        "SystemExit: 3",
        "status 4",
        "was nan",
        "signal: Killed" if POSIX else "status 15",
    ):
        assert message in messages
    assert result.optimum.x["a"] > 0.9 and result.runs.sizes["run"] == 120
    assert os.listdir(pids) and not any(alive(int(pid)) for pid in os.listdir(pids))


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(("leaving", "status"), [("sys.exit(3)", 3), ("return -1", 0), ("1 / 0", 1)])
def test_a_fork_that_leaves_the_simulator_answers_for_no_run(folder, workers, leaving, status):
    script = f"""
        import os, sys, rsm
        def simulate(a, seed):
            if not (child := os.fork()):
                {leaving}
            return {{"y": a, "ended": os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])}}
        rsm.Study(simulate, {{"a": (0, 1)}}, response="y", budget=13).run("out", workers={workers})
    """
    folder.write("s.py", script)
    assert folder.python("s.py").returncode == 0
    runs = rsm.load(folder.path / "out").runs
    assert (runs["y"] == runs["a"]).all() and (runs["ended"] == status).all()


@pytest.mark.parametrize("missing", [np.ma.masked, np.ma.masked_all(3).mean(), np.ma.array([7], mask=True), None])
def test_a_missing_value_fails_its_run(tmp_path, missing):
    study = rsm.Study(lambda a, seed: {"y": missing if a > 0.8 else 5 + a}, {"a": (0, 1)}, response="y", budget=15)
    runs = study.run(tmp_path, workers=0, progress=False).runs
    assert ((runs["status"] == "failed") == (runs["a"] > 0.8)).all() and (runs["a"] > 0.8).any()


def test_a_time_limit_holds_without_workers(tmp_path):
    study = rsm.Study(lambda a, seed: time.sleep(600) if 0.6 < a < 0.65 else a, {"a": (0, 1)}, budget=13, timeout=0.5)
    assert "timed out after 0.5 s" in study.run(tmp_path, workers=0, progress=False).runs["message"].values


@pytest.mark.skipif(not POSIX, reason="Wine cannot list sockets")
def test_the_default_cluster_listens_on_loopback_only():
    with clusters.local(2):
        listening = [c.laddr.ip for c in psutil.Process().net_connections() if c.status == psutil.CONN_LISTEN]
    assert set(listening) == {"127.0.0.1"}


@pytest.mark.slow
@posix_only
def test_a_store_that_stops_taking_writes(project, expected):
    """A limit on file size stands in for a full disk."""
    limit = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]), -1))\n"
    project.write("s.py", SCRIPT + limit)
    full = project.rsm("run", "s.py", "--workers", 2, "--", 0.3, 21_000)
    assert full.returncode == 1 and full.stderr.count("\n") == 1 and "cannot write" in full.stderr
    assert 0 < rsm.load(project.path / "results/s").runs.sizes["run"] < 50
    assert project.rsm("run", "s.py", "--workers", 0, "--", 0.3, -1).returncode == 0
    assert_same(project.path / "results/s", expected)


@posix_only
def test_a_child_that_leaks_files_is_replaced(folder):
    script = """
        import os, resource, rsm
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        def simulate(a, seed):
            for _ in range(60):
                os.open(os.devnull, os.O_RDONLY)
            return a
        rsm.Study(simulate, {"a": (0, 1)}, budget=13).run("out", workers=1)
    """
    folder.write("s.py", script)
    assert folder.python("s.py").returncode == 0
    assert (rsm.load(folder.path / "out").runs["status"] == "ok").all()


@pytest.mark.slow
@posix_only
def test_a_suspended_study_goes_on(project, expected):
    short = {"DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL": "1s"}  # five minutes, in brief
    project.write("s.py", SCRIPT.replace("budget=50", "budget=50, timeout=4"))
    driver = project.start("-m", "rsm", "run", "s.py", "--workers", 2, "--", 0.3, env=project.gated | short)
    project.until(lambda: len(os.listdir(project.path / "gate")) > 25)
    family = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children(recursive=True)]
    for process in family:
        process.suspend()
    time.sleep(7)
    (project.path / "gate.open").touch()
    for process in family:
        process.resume()
    assert driver.wait(60) == 0
    assert_same(project.path / "results/s", expected)


@pytest.mark.parametrize(("given", "limits"), [({}, [1, 1, 1]), ({"OMP_NUM_THREADS": "3"}, [3, 3, 3])])
def test_threads_are_limited_unless_the_user_says(tmp_path, monkeypatch, given, limits):
    names = ["OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"]
    for name in [*names, "OMP_NUM_THREADS"]:
        monkeypatch.delenv(name, raising=False)
    for name, value in given.items():
        monkeypatch.setenv(name, value)

    def simulate(a, seed):
        return {"y": a} | {name: int(os.environ[name]) for name in names}

    study = rsm.Study(simulate, {"a": (0, 1)}, response="y", budget=13, timeout=60)
    runs = study.run(tmp_path, workers=0, progress=False).runs
    assert [runs[name].values[0] for name in names] == limits


PROGRAM = """
import sys
n, odd, seed = sys.argv[1:4]
print("some chatter")
if odd != "$(touch hacked); {other}":
    sys.exit(9)
if n == "1":
    print("rate too low", file=sys.stderr)
    sys.exit(2)
print('{"cost": %d, "seed_seen": %s}' % ((int(n) - 4) ** 2, seed), end="\\n\\n")
"""


def test_an_external_program(folder, monkeypatch):
    monkeypatch.chdir(folder.path)
    folder.write("sim", PROGRAM)

    def run(*more):
        command = rsm.Command([sys.executable, "-S", "sim", "{n}", "$(touch hacked); {other}", "{seed}", *more])
        study = rsm.Study(command, {"n": rsm.Factor(1, 6, integer=True)}, response="cost", budget=30)
        return study.run("out", workers=2)

    result = run()
    good = result.runs.where(result.runs["status"] == "ok", drop=True)
    assert result.optimum.x == {"n": 4} and (good["seed_seen"] == good["seed"]).all() and not os.path.exists("hacked")
    assert f"{sys.executable} exited with status 2\nrate too low" in result.runs["message"].values
    with pytest.raises(rsm.InputError, match="its arguments"):
        run("--fast")
    folder.write("sim", PROGRAM.replace("- 4", "- 5"))
    with pytest.raises(rsm.InputError, match="the file sim"):
        run()


def printing(code):
    return rsm.Command([sys.executable, "-S", "-c", code])


@pytest.mark.parametrize(
    ("printed", "value"), [("1.5e3", 1500), ("-2", -2), ('{"a": 1}', {"a": 1}), ("done", None), ("", None)]
)
def test_a_programs_last_line(printed, value):
    command = printing(f"print({'7' * bool(printed)!r}, {printed!r}, sep='\\r\\n')")
    if value is None:
        with pytest.raises(Exception, match="neither a number nor a JSON object"):
            command(seed=0)
    else:
        assert command(seed=0) == value


@posix_only
def test_a_full_disk_does_not_cut_a_programs_output_short():
    """A limit on file size stands in for it. The program ignores errors, as a shell script does."""
    code = "import os, resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10, -1)); os.write(1, b'chatter\\n123456')"
    assert printing(code)(seed=0) == 123456


def test_a_program_may_print_much_and_leave_a_process_behind():
    sleeper = "subprocess.Popen([sys.executable, '-S', '-c', 'import time; time.sleep(20)'])"
    start = time.monotonic()
    pid = printing(f"import subprocess, sys; print('x' * 10**7); print({sleeper}.pid)")(seed=0)
    assert alive(int(pid)) and time.monotonic() - start < 19
    psutil.Process(int(pid)).kill()
