"""The contract of `simulate`, and its refusals."""

import _thread
import json
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr

from simulator.allocation import (
    SYSTEMS,
    AtaRia,
    Boltzmann,
    Htao,
    MgRao,
    Objectives,
    Optimal,
    QRouting,
    ResourceSystem,
    SensorNetwork,
    TaskSystem,
    Uniform,
    simulate,
)

LEARNERS = {TaskSystem: AtaRia(), ResourceSystem: MgRao(), SensorNetwork: Htao()}
KINDS = [SYSTEMS[name] for name in ("tasks/volatile", "resources/volatile", "sensors/degraded")]


@pytest.mark.parametrize("name", SYSTEMS)
def test_summary_is_the_history_after_the_warmup(name):
    run = simulate(SYSTEMS[name], LEARNERS[type(SYSTEMS[name])], episodes=20, seed=0)
    assert {type(value) for value in run.summary.values()} == {float}
    json.dumps(run.summary, allow_nan=False)
    for measure, values in run.history.items():
        assert run.summary[measure] == pytest.approx(values.values[18:].mean())


@pytest.mark.parametrize("system", KINDS)
def test_the_seed_alone_decides_the_run(system, monkeypatch):
    original = system, LEARNERS[type(system)]

    def history(seed, settings=original):
        return simulate(*settings, episodes=60, seed=seed).history

    with ThreadPoolExecutor(3) as pool:
        first, again, other = pool.map(history, [0, 0, 1])
    xr.testing.assert_identical(first, again)
    assert not first.equals(other)
    monkeypatch.setattr("simulator.allocation.run.SLICE_SECONDS", 0)
    xr.testing.assert_identical(first, history(0, pickle.loads(pickle.dumps(original))))


@pytest.mark.parametrize(("system", "baseline"), [*zip(KINDS, [Optimal(), Uniform(), QRouting()], strict=True)])
def test_all_agents_meet_the_same_world_and_failures(system, baseline):
    first, second = (simulate(system, agents, episodes=60, seed=3) for agents in (LEARNERS[type(system)], baseline))
    xr.testing.assert_identical(first.history["availability"], second.history["availability"])
    for name in {"quality", "agenda", "resource", "demand", "x", "demand_x", "failed"} & set(first.nodes):
        xr.testing.assert_identical(first.nodes[name], second.nodes[name])


def test_settings_keep_their_own_copy_of_arrays():
    positions = np.random.default_rng(0).random((8, 2))
    network, original = SensorNetwork(sensors=positions), positions.copy()
    positions[:] = 0
    assert {network} == {SensorNetwork(sensors=original)}
    np.testing.assert_array_equal(simulate(network, Htao(), episodes=1, seed=0).nodes["x"], [*original[:, 0], 0.1])


def test_ctrl_c_stops_a_run_of_hours():
    system = TaskSystem(composites=2000)
    simulate(system, AtaRia(), episodes=1, seed=0)
    timer = threading.Timer(0.2, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        simulate(system, AtaRia(), episodes=10**7, seed=0)
    timer.join()


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        (TaskSystem, {"neighbourhood": 8}, "neighbourhood=8 exceeds knowledge=7"),
        (TaskSystem, {"children": 6}, "knowledge=7 exceeds the number of children, 6"),
        (TaskSystem, {"quality": np.ones((10, 20)) * (np.arange(20) != 4)}, "no child can do task type 4"),
        (TaskSystem, {"quality": np.ones((8, 9))}, "pass children=8, task_types=9"),
        (TaskSystem, {"quality": [[1, 1], [1]]}, "rows of equal length"),
        (TaskSystem, {"parents": 11}, "raise composites to at least 11"),
        (TaskSystem, {"parents": 2.5}, "parents must be a whole number"),
        (TaskSystem, {"start": "best"}, "'random', 'good', 'bad'"),
        (TaskSystem, {"disruption": (9, 3)}, "the stop of disruption"),
        (TaskSystem, {"disruption": 9}, "a pair of episodes"),
        (ResourceSystem, {"task_types": 4}, "composite_size=5 exceeds task_types=4"),
        (ResourceSystem, {"churn": float("nan")}, "churn must be"),
        (SensorNetwork, {"neighbourhood": 8}, "neighbourhood=8 exceeds knowledge=7"),
        (SensorNetwork, {"demand_points": [(120, 40)]}, "demand_points holds 120.*rescale"),
        (SensorNetwork, {"demand_points": [(0.5, np.nan)]}, "demand_points holds nan"),
        (SensorNetwork, {"sensors": np.zeros((2, 25))}, "rows of 2 numbers"),
        (SensorNetwork, {"sensors": 0}, "sensors must be a whole number"),
        (SensorNetwork, {"sink": (2, 0)}, "sink holds 2"),
        (SensorNetwork, {"transmit_cost": 0.5}, "more than a full battery"),
        (SensorNetwork, {"objectives": (0.25,) * 4}, "pass Objectives"),
        (Objectives, {"quality": 0.8}, "sum to 1.55"),
        (AtaRia, {"alpha": 1.5}, "alpha must be"),
        (AtaRia, {"rt_arp": "no"}, "pass True or False"),
        (Boltzmann, {"temperature": 0}, "temperature must be"),
        (MgRao, {"groups": 0}, "groups must be"),
        (Htao, {"tasks": Boltzmann()}, "pass AtaRia"),
        (QRouting, {"resources": None}, "pass MgRao"),
    ],
)
def test_impossible_settings_are_refused(kind, settings, message):
    with pytest.raises(ValueError, match=message):
        kind(**settings)


@pytest.mark.parametrize(
    ("system", "agents", "options", "message"),
    [
        (AtaRia(), TaskSystem(), {}, "is not a system"),
        (SensorNetwork(), AtaRia(), {}, r"pass one of Htao\(\), QRouting\(\)"),
        (ResourceSystem(children=2), Optimal(), {}, "one child only"),
        (SensorNetwork(sensors=5000), QRouting(), {}, "GiB.*use Htao"),
        (TaskSystem(children=10**8), AtaRia(), {}, "GiB.*fewer agents"),
        (TaskSystem(), AtaRia(), {"warmup": 10}, "warmup must be"),
        (TaskSystem(), AtaRia(), {"episodes": 0}, "episodes must be"),
        (TaskSystem(), AtaRia(), {"seed": None}, "seed must be"),
    ],
)
def test_impossible_runs_are_refused(system, agents, options, message):
    with pytest.raises(ValueError, match=message):
        simulate(system, agents, **{"episodes": 10, "seed": 0, **options})
