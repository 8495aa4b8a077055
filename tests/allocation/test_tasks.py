"""The task allocation system, against brute force and the thesis."""

from itertools import combinations

import numpy as np
import pytest

from simulator.allocation import SYSTEMS, AtaRia, Optimal, TaskSystem, Uniform, simulate
from simulator.allocation.neighbourhoods import best_neighbourhood


def measure(system, agents, episodes=100):
    return np.array([simulate(system, agents, episodes=episodes, seed=seed).summary["utility"] for seed in range(30)])


def standard_error(values):
    return np.std(values, ddof=1) / np.sqrt(len(values))


@pytest.mark.parametrize("size", [1, 3, 9])
def test_best_neighbourhood_agrees_with_brute_force(size):
    generator = np.random.default_rng(size)
    for _ in range(5):
        gains = generator.random((9, 12)) * (generator.random((9, 12)) < 0.5)
        best = max(gains[list(children)].max(axis=0).sum() for children in combinations(range(9), size))
        found = best_neighbourhood(gains, size)
        assert len(set(found)) == size
        assert gains[found].max(axis=0).sum() == pytest.approx(best)


def test_a_lone_optimal_parent_linked_to_everyone_is_fully_efficient():
    system = TaskSystem(parents=1, neighbourhood=10, knowledge=10, outage=0)
    assert simulate(system, Optimal(), episodes=3, seed=0).summary["efficiency"] == pytest.approx(1)


def test_concurrent_tasks_lower_quality():
    sizes = dict.fromkeys(["children", "task_types", "composite_size", "neighbourhood", "knowledge"], 1)
    system = TaskSystem(parents=3, composites=4, quality=[[0.6]], outage=0, **sizes)
    assert simulate(system, Optimal(), episodes=1, seed=0).summary["utility"] == pytest.approx(3 * 0.6 / 1.2 + 0.6)


def test_random_parents_get_the_mean_quality_of_capable_children():
    sizes = {"children": 3, "neighbourhood": 3, "knowledge": 3, "task_types": 1, "composite_size": 1}
    system = TaskSystem(parents=1, composites=1, quality=[[0.2], [0.0], [0.9]], outage=0, **sizes)
    utility = simulate(system, Uniform(), episodes=4000, seed=0).history["utility"].values
    assert utility.mean() == pytest.approx(0.55, abs=4 * standard_error(utility))


def test_ata_ria_comes_as_close_to_optimal_as_the_thesis_says():
    shortfall = 1 - measure(TaskSystem(), AtaRia()) / measure(TaskSystem(), Optimal())
    assert 0 < shortfall.mean() < 0.067 - 3 * standard_error(shortfall)


def test_failed_allocations_fall():
    runs = [simulate(TaskSystem(), AtaRia(), episodes=100, seed=seed).history for seed in range(30)]
    failed = np.array([run["failed_allocations"] for run in runs])
    assert failed[:, 0].mean() == pytest.approx(0.3, abs=4 * standard_error(failed[:, 0]))
    assert failed[:, -10:].mean() < 0.02 + 3 * standard_error(failed[:, -10:].mean(axis=1))


def test_a_good_start_is_better_than_a_bad_one():
    good, bad = (measure(SYSTEMS[f"tasks/{start}-start"], AtaRia(), episodes=3) for start in ("good", "bad"))
    assert (good - bad).mean() > 3 * standard_error(good - bad)


def test_churn_follows_its_markov_chain_and_ends():
    system = TaskSystem(children=2000, churn=0.05, outage=0, disruption=(5, 25))
    availability = simulate(system, AtaRia(), episodes=30, seed=0).history["availability"].values
    assert (availability[:5] == 1).all() and (availability[25:] == 1).all()
    assert availability[5:25] == pytest.approx((1 + 0.9 ** np.arange(1, 21)) / 2, abs=4 * 0.5 / np.sqrt(2000))


@pytest.mark.parametrize("agents", [AtaRia(), Optimal()])
def test_episodes_end_when_every_child_is_away(agents):
    summary = simulate(TaskSystem(outage=1), agents, episodes=5, seed=0).summary
    assert summary["utility"] == summary["completion"] == 0


def test_episodes_end_when_no_neighbourhood_can_do_every_type():
    sizes = {"children": 2, "task_types": 2, "composite_size": 2, "neighbourhood": 1, "knowledge": 1}
    system = TaskSystem(quality=np.eye(2), outage=0, **sizes)
    assert simulate(system, AtaRia(), episodes=5, seed=0).summary["completion"] == 0.5
