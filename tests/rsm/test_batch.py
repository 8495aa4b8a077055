"""Batch systems, with mock commands that run each job on this machine."""

import os
import signal

import dask
import psutil
import pytest

import rsm
from rsm.workers.batch import _wall_seconds

pytestmark = pytest.mark.skipif(os.name != "posix", reason="job scripts need a POSIX shell")

SYSTEMS = ["slurm", "pbs", "sge", "lsf"]
SUBMIT = """#!/bin/sh
number=$(( $(ls jobs | wc -l) + 1 ))
cat "${1:--}" > "jobs/$number"
if grep -qx "$number" refused || grep -qx all refused; then echo "no such queue" >&2; exit 1; fi
grep -qx "$number" vanished || (setsid bash "jobs/$number" > "out/logs/job-$number.out" 2>&1 & echo $! > "pids/$number")
echo "Submitted batch job $number$(cat elsewhere 2> /dev/null)"
"""
CANCEL = '#!/bin/sh\nfor id; do :; done\necho "$@" >> cancelled\nkill -s KILL -- "-$(cat "pids/$id")" 2> /dev/null\n'
STATUS = '#!/bin/sh\nfor id; do :; done\necho "$@" >> asked\n[ -e "pids/$id" ] && echo "$id RUNNING"\n'
SCRIPT = """
import os, pathlib, time, rsm
def simulate(a, seed):
    pathlib.Path("started", str(seed)).touch()
    while len(os.listdir("started")) > 6 and not os.path.exists("open"):
        time.sleep(0.05)
    return a
study = rsm.Study(simulate, {"a": (0, 1)}, budget=14)
"""
SETTINGS = """
jobqueue:
  %s:
    cores: 4
    memory: 4GB
    walltime: "04:00:30"
    scheduler-options: {host: 127.0.0.1}
    worker-extra-args: [--host, 127.0.0.1]
    %s
"""


@pytest.fixture
def site(folder):
    commands = dict.fromkeys(["sbatch", "qsub", "bsub"], SUBMIT) | dict.fromkeys(["scancel", "qdel", "bkill"], CANCEL)
    for name, text in (commands | {"squeue": STATUS, "lsid": "#!/bin/sh\necho 'LSF 10.1'\n"}).items():
        folder.write(f"bin/{name}", text)
        (folder.path / "bin" / name).chmod(0o755)
    for name in ("jobs", "pids", "started"):
        (folder.path / name).mkdir()
    for name, text in {"s.py": SCRIPT, "refused": "", "vanished": ""}.items():
        folder.write(name, text)

    def submit(system="slurm", setting="", out="out"):
        folder.write("dask.yaml", SETTINGS % (system, setting))
        environment = os.environ | {"DASK_CONFIG": "dask.yaml", "PATH": f"{folder.path / 'bin'}:{os.environ['PATH']}"}
        return folder.start("-m", "rsm", "run", "s.py", "--out", out, "--cluster", system, env=environment)

    def await_runs():
        folder.until(lambda: len(os.listdir(folder.path / "started")) > 6)

    folder.submit, folder.await_runs = submit, await_runs
    folder.job = lambda number: psutil.Process(int((folder.path / "pids" / str(number)).read_text()))
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("system", SYSTEMS)
def test_a_refused_job_is_reported_and_asked_for_what_it_needs(site, system):
    site.write("refused", "all")
    driver = site.submit(system)
    errors = driver.communicate(timeout=120)[1]
    assert driver.returncode == 1 and errors.count("\n") == 1 and "no such queue" in errors
    script = (site.path / "jobs" / "1").read_text()
    wanted = {
        "slurm": ["--cpus-per-task=4", "--mem=4G", "-t 04:00:30"],
        "pbs": ["ncpus=4:mem=3815MB", "walltime=04:00:30"],
        "sge": ["#$ -pe smp 4", "#$ -l mem_free=1000M", "h_rt=04:00:30"],
        "lsf": ["#BSUB -n 4", "#BSUB -W 04:01\n"],
    }
    assert [words for words in [*wanted[system], "--nthreads 4", "--lifetime 14310s"] if words not in script] == []


@pytest.mark.slow
def test_jobs_that_end_are_refused_or_vanish_are_replaced(site):
    site.write("refused", "2")
    site.write("vanished", "3")
    driver = site.submit()
    site.await_runs()
    family = site.job(1).children(recursive=True)
    ports = [link for process in family for link in process.net_connections() if link.status == psutil.CONN_LISTEN]
    assert {link.laddr.ip for link in ports} == {"127.0.0.1"}
    os.killpg(site.job(1).pid, signal.SIGKILL)
    site.until(lambda: (site.path / "jobs" / "2").exists())
    site.write("open", "")
    errors = driver.communicate(timeout=200)[1]
    assert driver.returncode == 0 and "no such queue" in errors and "job 3 ended before it connected" in errors
    assert rsm.load(site.path / "out").runs["status"].values.tolist() == ["ok"] * 14
    assert "4" in (site.path / "cancelled").read_text().split() and len(os.listdir(site.path / "jobs")) == 4


@pytest.mark.slow
def test_a_study_stops_if_no_job_can_start(site):
    driver = site.submit(setting="python: /nowhere/python")
    errors = driver.communicate(timeout=120)[1]
    assert driver.returncode == 1 and "Traceback" not in errors and len(os.listdir(site.path / "jobs")) == 3
    assert "/nowhere/python: No such file" in errors.partition("no job can start")[2]


@pytest.mark.slow
def test_a_hangup_cancels_the_jobs_and_removes_the_key(site):
    driver = site.submit()
    site.await_runs()
    assert os.listdir(site.path / "out" / "keys")
    driver.send_signal(signal.SIGHUP)
    assert "resumes" in driver.communicate(timeout=60)[1]
    assert (site.path / "cancelled").read_text().split() == ["1"] and not os.listdir(site.path / "out" / "keys")


@pytest.mark.slow
def test_a_path_with_a_space_and_a_job_on_another_cluster(site):
    site.write("elsewhere", " on cluster far")
    site.write("vanished", "1")
    site.write("open", "")
    (site.path / "out" / "logs").mkdir(parents=True)
    assert site.submit(out="my study").wait(120) == 0
    assert f'-e "{site.path}/my study/logs/' in (site.path / "jobs" / "2").read_text()
    assert (site.path / "asked").read_text().startswith("--clusters=far -h -j 1")
    assert (site.path / "cancelled").read_text().splitlines() == ["--clusters=far 1", "--clusters=far 2"]


@pytest.mark.parametrize(
    ("system", "walltime", "seconds"),
    [
        ("slurm", "90", 5400),
        ("slurm", "90:30", 5430),
        ("slurm", "2-12", 216_000),
        ("slurm", "1-0:30", 88_200),
        ("slurm", "UNLIMITED", None),
        ("lsf", "1:30", 5400),
        ("pbs", "1:30:00", 5400),
        ("sge", 5400, 5400),
    ],
)
def test_a_wall_time_is_read_as_its_system_does(system, walltime, seconds):
    with dask.config.set({f"jobqueue.{system}.walltime": walltime}):
        assert _wall_seconds(system) == seconds
