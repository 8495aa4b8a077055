"""MG-RAO and its system, against the formulas and a numerical optimum."""

import numpy as np
import pytest
from scipy import optimize, stats

from simulator._random import new_state
from simulator.allocation import SYSTEMS, MgRao, Optimal, ResourceSystem, Uniform, simulate
from simulator.allocation.resources import draw_other
from simulator.allocation.weights import credit, new_shares


@pytest.mark.parametrize("decay", [0.0, 0.6])
def test_weights_follow_the_matrix_equations(decay):
    generator, shares = np.random.default_rng(0), new_shares(MgRao(alpha=0.4, trace_decay=decay, groups=3), 2, 7, 5)
    rows, traces, counts = np.full((3, 5), 0.2), np.zeros((3, 5)), np.zeros(3)
    for _ in range(50):
        parent, task, value = int(generator.integers(7)), int(generator.integers(5)), generator.random()
        credit(shares, 1, parent, task, value)
        traces *= decay
        traces[parent % 3, task] = 1
        counts[parent % 3] += 1
        rows += 0.4 * value * traces
        rows /= rows.sum(axis=1, keepdims=True)
        entropies = stats.entropy(rows, np.full_like(rows, 0.2), axis=1)
        blend = entropies / entropies.sum() + counts / counts.sum()
        assert shares.weights[1] == pytest.approx(blend @ rows / blend.sum())
    assert (shares.weights[0] == 0.2).all()


def test_the_closed_form_is_the_numerical_optimum():
    run = simulate(ResourceSystem(task_types=6), Optimal(), episodes=1, seed=0)
    demand, resource = run.nodes["demand"].values, run.nodes["resource"].item()
    found = optimize.minimize(lambda logs: -demand @ np.sqrt(resource * np.exp(logs) / np.exp(logs).sum()), np.zeros(6))
    assert run.summary["utility"] == pytest.approx(-found.fun)
    assert run.summary["bound"] == pytest.approx(-found.fun)


def test_uniform_utility_has_a_closed_form():
    run = simulate(ResourceSystem(), Uniform(), episodes=2, seed=0)
    assert run.summary["utility"] == pytest.approx(10 * np.sqrt(run.nodes["resource"].item() / 20))


def test_mg_rao_wins_four_fifths_of_what_the_optimum_wins():
    learned, uniform, best = (
        np.array([simulate(ResourceSystem(), agents, episodes=100, seed=seed).summary["utility"] for seed in range(30)])
        for agents in (MgRao(), Uniform(), Optimal())
    )
    share = (learned - uniform) / (best - uniform)
    assert 0.8 + 2 * stats.sem(share) < share.mean() < 1


def test_parents_learn_to_use_the_richest_child():
    run = simulate(SYSTEMS["resources/multi-child"], Uniform(), episodes=400, warmup=200, seed=1)
    qualities = np.sqrt(run.nodes["resource"].values / 20)
    expected = 10 * (0.9 * qualities.max() + 0.1 * qualities.mean())
    assert run.summary["utility"] == pytest.approx(expected, abs=4 * stats.sem(run.history["utility"][200:]))


def test_parents_leave_and_rejoin_at_the_stated_rate():
    history = simulate(ResourceSystem(parents=2000, churn=0.25), Uniform(), episodes=6, seed=0).history
    assert history["availability"].values == pytest.approx((1 + 0.5 ** np.arange(6)) / 2, abs=4 * 0.5 / np.sqrt(2000))


def test_an_exploring_parent_draws_its_other_children_by_boltzmann_selection():
    random, values = new_state(0), np.array([0.1, 0.9, 0.3, 0.2])
    counts = np.bincount([draw_other(values, 1, 0.1, random) for _ in range(5000)])
    weights = np.exp(values[[0, 2, 3]] / 0.1)
    assert counts[1] == 0 and stats.chisquare(counts[[0, 2, 3]], 5000 * weights / weights.sum()).pvalue > 0.001
    even, cold = (
        simulate(ResourceSystem(children=3, parent_temperature=temperature), MgRao(), episodes=50, seed=0).summary
        for temperature in (None, 0.01)
    )
    assert even["bound"] == cold["bound"] and even["utility"] != cold["utility"]
