"""The sensor network, against direct calculation and the thesis."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

from simulator.allocation import (
    SYSTEMS,
    AtaRia,
    Htao,
    Objectives,
    QRouting,
    ResourceSystem,
    SensorNetwork,
    Uniform,
    simulate,
)
from simulator.allocation.run import start
from simulator.plot.sensors import sensor_field


def test_utility_and_batteries_follow_from_the_paths():
    weights, longest = Objectives(cost=0.1, energy=0.2, distribution=0.3, quality=0.4), 0
    for seed in range(10):
        run = simulate(SensorNetwork(objectives=weights, composites=1), QRouting(epsilon=0.7), episodes=1, seed=seed)
        field = run.nodes
        places, demand = np.column_stack([field.x, field.y]), np.column_stack([field.demand_x, field.demand_y])
        charge, utility = np.ones(26), 0
        for point, padded in zip(demand, field["path"].values, strict=True):
            path = padded[padded >= 0]
            messages = 0.02 * np.linalg.norm(np.diff(places[path], axis=0), axis=1)
            charge[path[1:]] -= messages + np.append(messages[1:], 0.04)
            quality = (1 - np.linalg.norm(places[path[-1]] - point) / np.sqrt(2)) * np.sqrt(0.1)
            utility += 0.1 * 0.04 / (2 * messages.sum() + 0.04) + 0.4 * quality
            utility += 0.2 * charge[path].mean() + 0.3 * (1 - 4 * charge[path].var())
            longest = max(longest, len(path) - 1)
        assert run.summary["utility"] == pytest.approx(utility)
        assert field["charge"].values == pytest.approx(charge)
    assert longest == 5


def test_harvest_limits_the_work_of_a_lone_sensor():
    network = SensorNetwork(sensors=[(0.1, 0.1)], neighbourhood=1, knowledge=1, harvest=0.2)
    summary = simulate(network, Htao(), episodes=200, warmup=10, seed=0).summary
    assert 30 * summary["completion"] == pytest.approx(0.2 / 0.04, abs=0.01)


def test_q_routing_finds_the_sensor_at_each_demand_point():
    places = [(0.9, 0.9), (0.1, 0.9), (0.9, 0.1)]
    only_quality = Objectives(cost=0, energy=0, distribution=0, quality=1)
    network = SensorNetwork(sensors=places, demand_points=places, objectives=only_quality, composites=1, knowledge=3)
    assert simulate(network, QRouting(epsilon=0), episodes=20, seed=0).summary["coverage"] == 1


def test_htao_gains_fifteen_percent_over_its_start():
    runs = [simulate(SensorNetwork(), Htao(), episodes=1000, seed=seed) for seed in range(60)]
    gains = [run.summary["utility"] / float(run.history["utility"][:10].mean()) - 1 for run in runs]
    assert np.mean(gains) > 0.15 + 2 * stats.sem(gains)


def test_sinks_take_turns_and_every_action_is_counted():
    run = simulate(SensorNetwork(sink=[(0, 0), (1, 1)]), Htao(), episodes=200, warmup=0, seed=0)
    actions, sinks = run.nodes["actions"], run.nodes["is_sink"]
    assert (actions[sinks].sel(action="alloc") >= 3000).all() and actions[sinks].sel(action="exec").sum() == 0
    assert actions.sel(action="exec").sum() == 6000 and (actions.sel(action="exec") == run.nodes["executed"]).all()
    assert (actions.sel(action="alloc") >= run.nodes["relayed"]).all()
    assert 0.9 < actions.sel(action="provide_info").sum() / actions.sel(action="info").sum() <= 1
    assert run.nodes["charge"][sinks].values.tolist() == [1, 1] and run.nodes["path"][0, 0] == 26
    assert len(sensor_field(run, ax=Figure().add_subplot()).collections[3].get_offsets()) == 2


def test_algorithm_7s_reward_is_shared_by_all_paths():
    lone = SensorNetwork(sensors=[(0.5, 0.5)], demand_points=2, composites=1, neighbourhood=1, knowledge=1)
    engine = start(lone, Htao(tasks=AtaRia(alpha=0.5, epsilon=0), reward="composite"), 0)
    engine.advance(np.zeros(1, engine.tally), 0)
    np.testing.assert_allclose(engine.memory.values[1, :, 0], engine.world.utilities.mean() / 2)


def test_htao_lasts():
    histories = np.array([simulate(SensorNetwork(), Htao(), episodes=12_000, seed=s).history.utility for s in range(4)])
    start, early, late = (histories[:, part].mean() for part in (slice(10), slice(900, 1000), slice(10_800, None)))
    assert late > 0.97 * early and late > 1.15 * start


def test_objectives_trade_energy_against_quality():
    differences = {"energy": [], "quality": []}
    for seed in range(30):
        thrifty, exact = (
            simulate(SYSTEMS[f"sensors/{bias}"], Htao(), episodes=500, seed=seed).summary for bias in differences
        )
        differences["energy"].append(thrifty["energy"] - exact["energy"])
        differences["quality"].append(exact["quality"] - thrifty["quality"])
    for values in differences.values():
        assert np.mean(values) > 3 * stats.sem(values)


def test_a_fifth_of_the_degraded_network_fails():
    runs = [simulate(SYSTEMS["sensors/degraded"], Htao(), episodes=50, seed=seed) for seed in range(40)]
    availability = np.array([run.history["availability"] for run in runs])
    assert (availability[:, :20] == 1).all() and (availability[:, 39] == availability[:, -1]).all()
    assert availability[:, -1].mean() == pytest.approx(0.8, abs=4 * stats.sem(availability[:, -1]))


@pytest.mark.parametrize("agents", [Htao(), QRouting()])
def test_the_sink_reaches_the_last_working_sensor_and_then_gives_up(agents):
    network = SensorNetwork(composites=1, demand_points=2, failure=1, disruption=(0, 99))
    history = simulate(network, agents, episodes=30, seed=0).history
    assert (history["completion"][:24] == 1).all() and (history["completion"][24:] == 0).all()


def test_the_field_shows_every_sensor_and_path():
    run, ax = simulate(SYSTEMS["sensors/degraded"], Htao(), episodes=50, seed=0), Figure().add_subplot()
    assert sensor_field(run, ax=ax) is ax
    drawn = {collection.get_label(): collection for collection in ax.collections}
    failed = run.nodes.isel(node=run.nodes["failed"].values)
    np.testing.assert_array_equal(drawn["failed sensor"].get_offsets(), np.column_stack([failed.x, failed.y]))
    assert [tuple(path[0]) for path in drawn["task path"].get_segments()] == [(0.1, 0.1)] * 10
    with pytest.raises(ValueError, match="not a run of a sensor network"):
        sensor_field(simulate(ResourceSystem(), Uniform(), episodes=1, seed=0))


def test_lifetime_shortens_as_sensors_fail_sooner():
    def lifetimes(failure):
        system = replace(SYSTEMS["sensors/wearing"], failure=failure)
        runs = [simulate(system, QRouting(), episodes=1500, seed=seed) for seed in range(20)]
        return np.array([run.summary["lifetime"] for run in runs])

    slow, quick = lifetimes(0.025), lifetimes(0.1)
    assert slow.min() > 0
    assert (slow - 2 * quick).mean() > 3 * (slow - 2 * quick).std(ddof=1) / np.sqrt(20)
