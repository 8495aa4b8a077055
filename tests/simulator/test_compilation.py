import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import simulator
from simulator import _jit, _random

CALL = """
from numba.core import event
from simulator.outer import outer

with event.install_recorder("numba:compile") as compiles:
    print(outer(1), outer(0.5), "compiled" if compiles.buffer else "loaded")
"""


@pytest.fixture
def package(tmp_path):
    """A package with the real decorator, whose one function reaches a constant two files away."""
    folder = tmp_path / "simulator"
    folder.mkdir()
    shutil.copy(Path(simulator.__file__).with_name("_jit.py"), folder)
    (folder / "__init__.py").touch()
    (folder / "constant.py").write_text("FACTOR = 2\n")
    (folder / "inner.py").write_text(
        "from simulator._jit import inline\nfrom .constant import FACTOR\n@inline\ndef inner(x): return FACTOR * x\n"
    )
    (folder / "outer.py").write_text(
        "from simulator._jit import kernel\nfrom simulator import inner\n@kernel\ndef outer(x): return inner.inner(x)\n"
    )
    return folder


def start(package, cache_home="cache"):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    home = str(package.parent / cache_home)
    environment |= {"XDG_CACHE_HOME": home, "HOME": home, "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-W", "error::UserWarning", "-c", CALL]
    return subprocess.Popen(command, cwd=package.parent, env=environment, stdout=subprocess.PIPE, text=True)


def output(process):
    return process.communicate()[0].split()


def test_workers_share_a_cache_that_an_edit_elsewhere_renews(package):
    for process in [start(package), start(package)]:
        assert output(process)[:2] == ["2", "1.0"]
    assert output(start(package)) == ["2", "1.0", "loaded"]
    (package / "constant.py").write_text("FACTOR = 3\n")
    assert output(start(package)) == ["3", "1.5", "compiled"]
    assert len(list((package / "__pycache__").glob("*.nbc"))) == 2


def test_a_cache_that_was_cut_short_is_renewed(package):
    output(start(package))
    for path in (package / "__pycache__").glob("*.nbc"):
        path.write_bytes(path.read_bytes()[:99])
    assert [output(start(package)) for _ in range(3)][::2] == [["2", "1.0", "compiled"], ["2", "1.0", "loaded"]]


def test_read_only_install(package):
    (package / "__pycache__").touch()  # a file in the folder's place stops even root
    assert output(start(package)) == ["2", "1.0", "compiled"]
    assert len(list((package.parent / "cache").rglob("*.nbc"))) == 2
    assert output(start(package, cache_home="simulator/__pycache__")) == ["2", "1.0", "compiled"]


@_jit.kernel
def wait_for(flag):
    flag[0], tries = 1, 10**9  # a few seconds, if no other thread can run
    while tries and not flag[_random.integer(flag[2:], 1) + 1]:  # a draw, so that the flag is read anew
        tries -= 1
    return tries > 0


def test_a_kernel_lets_other_threads_run():
    flag = np.zeros(6, np.uint64)
    with ThreadPoolExecutor(1) as pool:
        was_answered = pool.submit(wait_for, flag)
        while not (flag[0] or was_answered.done()):
            time.sleep(0.01)
        flag[1] = 1
    assert was_answered.result()


def test_a_run_imports_nothing_heavy():
    script = (
        "import sys, simulator; simulator.simulate(simulator.bbv(5), simulator.Sarsa(), until=9, warmup=1, seed=0);"
        "print(*sorted({'matplotlib', 'xarray', 'networkx', 'dask', 'simulator.allocation'} & set(sys.modules)));"
        "print(simulator.allocation.__name__)"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed.split() == ["simulator.allocation"]


def test_generator_gives_the_published_sequence():
    state = np.array([1, 2, 3, 4], np.uint64)
    assert [_random.bits(state) for _ in range(4)] == [41943041, 58720359, 3588806011781223, 3591011842654386]


@pytest.mark.parametrize(
    ("draw", "truth"),
    [
        (_random.uniform, stats.uniform()),
        (_random.exponential, stats.expon()),
        (_random.normal, stats.norm()),
        (lambda state: _random.gamma(state, 0.3), stats.gamma(0.3)),
        (lambda state: _random.gamma(state, 2.5), stats.gamma(2.5)),
    ],
)
def test_draws_follow_their_distribution(draw, truth):
    state = _random.new_state(0)
    assert stats.kstest([draw(state) for _ in range(20_000)], truth.cdf).pvalue > 0.001


def test_integers_are_even():
    state = _random.new_state(1)
    counts = np.bincount([_random.integer(state, 7) for _ in range(7000)])
    assert len(counts) == 7
    assert stats.chisquare(counts).pvalue > 0.001
