"""A worker must compute what the script's own process does."""

import multiprocessing

import pytest

import rsm

MODEL = """
import dataclasses, enum, threading
import numba, numpy as np
from scipy.stats import norm

TARGET, LOCK, MISSING = 0.2, threading.Lock(), object()
PRESETS = {"low": {"t": 1}, "high": {"t": 2}}
CONFIG = PRESETS["low"]
rng = np.random.default_rng()

class Mode(enum.Enum):
    SLOW, FAST = 1, 2

@dataclasses.dataclass
class Settings:
    rate: float = 1.0
    mode: Mode = Mode.SLOW

SETTINGS = Settings()

class Sim:
    config, scale = CONFIG, 1
    def value(self, given=MISSING):
        with LOCK:
            return self.config["t"] * self.scale + (given is MISSING)
    @staticmethod
    def five():
        return 5

def low(): return 1
def high(): return 2
def make(k): return lambda: k + TARGET
policy, made, peek = low, make(1), lambda: TARGET
def act(): return policy() + made() + peek() + SETTINGS.rate * SETTINGS.mode.value
def preset(): return CONFIG["t"] + 10 * PRESETS["low"]["t"]
def draw(): return norm.rvs()

ALL, HELD = np.zeros(4), {"lock": threading.Lock(), "rate": 1}
RATES = ALL[1:3]
def rates(x):
    ALL[1] = x
    return RATES.sum()
def default(config=CONFIG, *, scale=1): return config["t"] * scale
def held(): return HELD["rate"]
def target(_): return TARGET
def pooled(method):
    import multiprocessing
    with multiprocessing.get_context(method).Pool(1) as pool:
        return pool.map(target, [0])[0]

@numba.njit(cache=True)
def compiled(x): return 2 * x
"""
CHECK = """
if __name__ == "__main__":
    import contextlib
    from rsm.workers.fingerprint import Fingerprint
    from rsm.workers.parcel import pack
    from rsm.workers.slots import Slots

    with contextlib.closing(Slots(pack(simulate, Fingerprint(simulate)), None)) as slots:
        for seed in (1, 2):
            outcome = slots.run({"x": seed / 4}, seed)
            print(outcome.message or outcome.value == simulate(seed / 4, seed))
"""
CASES = {
    "values that the script set": """
import model
model.Sim.scale, model.policy, model.made = 3, model.high, model.make(7)
model.SETTINGS.rate, model.SETTINGS.mode, model.CONFIG = 5, model.Mode.FAST, model.PRESETS["high"]
def simulate(x, seed):
    model.TARGET = x
    return model.Sim().value() + model.Sim.five() + model.act() + model.preset()
""",
    "an import inside the function": """
import model as _
_.TARGET = 0.8
def simulate(x, seed):
    import model
    return model.TARGET
""",
    "aliases": """
from model import CONFIG, SETTINGS, Sim, act
def simulate(x, seed):
    CONFIG["t"], SETTINGS.rate = x, seed
    return Sim().value() + act()
""",
    "views": """
from model import rates
def simulate(x, seed):
    return rates(x)
""",
    "views that the script set": """
import model
model.RATES[1] = 5
part = model.ALL[:2]
def simulate(x, seed):
    return model.rates(x) + part.sum()
""",
    "defaults and a name that is looked up": """
import model
model.CONFIG["t"], model.default.__kwdefaults__["scale"], model.TARGET = 7, 3, 0.9
def simulate(x, seed):
    model.PRESETS["low"]["t"] += x
    found = model.default() + model.Sim().value() + getattr(model, "target".upper())
    model.PRESETS["low"]["t"] -= x
    return found
""",
    "global generators": """
import random
from random import gauss
import numpy as np
from numpy.random import normal
from scipy.stats import expon, norm
from model import draw
gaps = expon(scale=2)
def simulate(x, seed):
    random.seed(seed), np.random.seed(seed)
    return gauss() + normal() + norm.rvs() + gaps.rvs() + draw()
""",
    "cached and compiled helpers": """
import functools, numba
from numba.experimental import jitclass
from model import compiled
@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
@jitclass([("size", numba.float64)])
class Box:
    def __init__(self, size):
        self.size = size
def simulate(x, seed):
    return fibonacci(60 + seed) + Box(x).size + compiled(x)
""",
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_a_worker_agrees_with_the_script(folder, case):
    folder.write("model.py", MODEL)
    folder.write("s.py", CASES[case] + CHECK)
    done = folder.python("s.py")
    assert (done.stdout, done.stderr) == ("True\nTrue\n", "")


def test_a_change_that_cannot_be_sent_is_refused(folder):
    folder.write("model.py", MODEL)
    folder.write("s.py", "import model\nmodel.HELD['rate'] = 2\nsimulate = lambda x, seed: model.held()\n" + CHECK)
    assert "the script changed model.HELD in a way that cannot be sent" in folder.python("s.py").stderr


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("method", [m for m in multiprocessing.get_all_start_methods() if "loky" not in m])
def test_a_pool_inside_the_simulator_sees_what_the_script_set(folder, method, workers):
    script = f"""
        import os, model, rsm
        model.TARGET = 0.9
        def simulate(x, seed, run):
            return model.pooled({method!r}) if run == 0 else x
        study = rsm.Study(simulate, {{"x": (0, 1)}}, budget=13)
    """
    folder.write("model.py", MODEL)
    folder.write("s.py", script)
    folder.rsm("run", "s.py", "--workers", workers)
    assert rsm.load(folder.path / "results/s").runs["response"][0] == 0.9


def test_a_workers_traceback_shows_the_users_code(folder):
    folder.write("s.py", "def simulate(x, seed):\n    return {}['rate']\n" + CHECK)
    assert "s.py\", line 2, in simulate\n    return {}['rate']" in folder.python("s.py").stdout
