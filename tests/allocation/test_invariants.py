"""What must hold after every episode, in systems drawn at random, extreme ones included."""

import numpy as np
import pytest

from simulator import allocation
from simulator.allocation.memory import ABSENT, EMPTY, KNOWN, LINKED
from simulator.allocation.run import start

CASES = range(40)


def fraction(generator):
    return generator.choice([0, 1, generator.random(), generator.random() / 10])


def limits(generator, others):
    knowledge = generator.integers(1, min(others, 5) + 1)
    return {"knowledge": knowledge, "neighbourhood": generator.integers(1, knowledge + 1)}


def ata_ria(generator):
    rates = {name: fraction(generator) for name in ("alpha", "discount", "epsilon", "forget_below")}
    return allocation.AtaRia(**rates, **{name: generator.random() < 0.7 for name in ("rt_arp", "sas_kr", "n_prune")})


def mg_rao(generator):
    return allocation.MgRao(alpha=fraction(generator), trace_decay=fraction(generator), groups=generator.integers(1, 5))


def episodes(system, agents, seed):
    engine = start(system, agents, seed)
    for episode in range(25):
        tally = np.zeros(1, engine.tally)
        engine.advance(tally, episode)
        measures = {name: values.item() for name, values in engine.history(tally).items()}
        assert all(0 <= value < np.inf for value in measures.values()), measures
        yield engine, measures


def assert_within_limits(memory, neighbourhood, knowledge):
    ties, others = memory.contacts["tie"], memory.contacts["agent"]
    assert (ties == LINKED).sum(axis=1).max() <= neighbourhood
    assert (ties >= KNOWN).sum(axis=1).max() <= knowledge
    assert ((ties == EMPTY) == (others == ABSENT)).all()
    ordered = np.sort(others)
    assert ((np.diff(ordered) > 0) | (ordered[:, 1:] == ABSENT)).all()


def assert_shares(weights):
    assert (weights >= 0).all() and np.allclose(weights.sum(axis=-1), 1)


@pytest.mark.parametrize("seed", CASES)
def test_task_systems(seed):
    generator = np.random.default_rng(seed)
    children = generator.integers(1, 30)
    sizes = limits(generator, children)
    system = allocation.TaskSystem(
        children=children, outage=fraction(generator) / 2, churn=fraction(generator), disruption=(3, 20), **sizes
    )
    baselines = [allocation.Boltzmann(temperature=1e-320), allocation.Resetting(), allocation.Uniform()]
    for engine, measures in episodes(system, ata_ria(generator) if seed % 4 else baselines[seed % 3], seed):
        assert_within_limits(engine.memory, **sizes)
        assert measures["efficiency"] <= 1 + 1e-12 and measures["completion"] <= 1


@pytest.mark.parametrize("seed", CASES)
def test_resource_systems(seed):
    generator = np.random.default_rng(seed)
    sizes = {name: generator.integers(1, 6) for name in ("parents", "children", "task_types")}
    system = allocation.ResourceSystem(composite_size=sizes["task_types"], churn=fraction(generator), **sizes)
    for engine, _ in episodes(system, mg_rao(generator), seed):
        assert_shares(engine.shares.weights)
        assert_shares(engine.shares.group_weights)


@pytest.mark.parametrize("seed", CASES)
def test_sensor_networks(seed):
    generator = np.random.default_rng(seed)
    sensors = generator.integers(1, 30)
    sizes = limits(generator, sensors)
    system = allocation.SensorNetwork(
        sensors=sensors,
        composites=1,
        max_hops=generator.integers(1, 40),
        transmit_cost=0.25 * fraction(generator),
        execute_cost=generator.uniform(0.001, 0.25),
        harvest=fraction(generator),
        failure=fraction(generator),
        disruption=(3, 20),
        **sizes,
    )
    agents = allocation.Htao(tasks=ata_ria(generator), resources=mg_rao(generator))
    if seed % 4 == 0:
        agents, sizes = allocation.QRouting(epsilon=fraction(generator)), dict.fromkeys(sizes, sensors)
    for engine, measures in episodes(system, agents, seed):
        assert_within_limits(engine.memory, **sizes)
        assert_shares(engine.shares.weights)
        assert measures["utility"] <= 10
        nodes = engine.world.nodes
        assert (nodes["charge"] >= 0).all() and (nodes["charge"] <= 1).all()
        for padded in engine.world.paths["agent"]:
            path = padded[padded != ABSENT]
            assert path[0] == sensors and len(set(path)) == len(path) <= system.max_hops + 1
            assert not nodes["failed"][path].any()
