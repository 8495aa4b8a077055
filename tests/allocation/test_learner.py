"""ATA-RIA's parts, one at a time."""

import numpy as np
import pytest
from scipy import stats

from simulator._random import new_state
from simulator.allocation import AtaRia, Boltzmann, QRouting
from simulator.allocation.learner import Turn, choose, complete, learn, new_learners, reset, search
from simulator.allocation.memory import INFO, KNOWN, LINK, LINKED, REMEMBERED, link, meet
from simulator.allocation.trends import add_reward, new_trends, transform

OTHERS = 30
TURN = Turn(0, 0, False, np.zeros(OTHERS, bool))


def learner(agents, known=(1, 2, 3), neighbourhood=2):
    """Agent 0 knows `known`; agent 1 knows 7, 8 and 9."""
    return new_learners(agents, np.array([known, (7, 8, 9)]), OTHERS, 1, neighbourhood)


def tied(memory, tie):
    return set(memory.contacts[0]["agent"][memory.contacts[0]["tie"] == tie])


def assert_drawn_with(memory, policy, probabilities, episode=0):
    random = new_state(0)
    draws = np.array([choose(memory, policy, TURN, episode, random) for _ in range(4000)])
    counts = [np.sum(draws == action) for action in probabilities]
    assert sum(counts) == len(draws)
    assert stats.chisquare(counts, len(draws) * np.array(list(probabilities.values()))).pvalue > 1e-3


def test_trend_rows_are_means_of_ever_longer_blocks():
    rewards, matrix = np.random.default_rng(0).normal(0.3, 1, 1234), new_trends(1)[0]
    for count, reward in enumerate(rewards, 1):
        add_reward(matrix, count - 1, reward)
        means = []
        for block in (1, 10, 100):
            window = rewards[: count // block * block][-10 * block :]
            means.append(window.mean() if len(window) else means[-1])
        assert np.allclose(matrix[:, -1], means)


def test_transform_agrees_with_quadrature():
    generator, matrix = np.random.default_rng(0), new_trends(1)[0]
    assert transform(matrix, 0.2) == 0.8
    for impact in generator.random(20):
        matrix[:, -1] = [generator.random(), *generator.normal(0.3, 0.4, 2)]
        part, whole = (
            np.trapezoid(np.interp(grid, [0, 0.5, 1], matrix[:, -1].clip(0)), grid)
            for grid in (np.linspace(0, impact, 2001), np.linspace(0, 1, 2001))
        )
        assert transform(matrix, impact) == pytest.approx(1 - part / whole, abs=1e-5)


@pytest.mark.parametrize("rt_arp", [True, False])
def test_rt_arp_explores_by_trend_and_impact(rt_arp):
    memory, policy = learner(AtaRia(epsilon=1, rt_arp=rt_arp))
    slots = memory.contacts.shape[1]
    actions = [0, 1, INFO * slots, INFO * slots + 1, LINK * slots + 2]
    memory.values[0, 0, actions] = [0.3, -0.1, 0.9, 0.0, 0.2]
    memory.trends[0, :, -1] = [0.2, 0.5, 0.8]

    def chance(impact):  # of the line 0.2 + 0.6 x
        return 1 - (0.2 * impact + 0.3 * impact**2) / 0.5 if rt_arp else 1

    scores = np.array([0.3, 0, 0.9 * chance(0.6), 0, 0.2 * chance(1 / 9)])
    epsilon, softmax = 0.65 if rt_arp else 0.5, np.exp(scores / scores.sum())
    probabilities = epsilon * softmax / softmax.sum() + (1 - epsilon) * (scores == scores.max())
    assert_drawn_with(memory, policy, dict(zip(actions, probabilities, strict=True)))


def test_boltzmann_cools_with_the_episode():
    memory, policy = learner(Boltzmann(temperature=4), neighbourhood=3)
    slots = memory.contacts.shape[1]
    memory.values[0, 0, :2] = [0.5, -0.1]
    odds = np.exp(np.array([0.5, -0.1, 1, 0, 0, 0]) / 0.4)
    assert_drawn_with(
        memory, policy, dict(zip([0, 1, 2, slots, slots + 1, slots + 2], odds / odds.sum(), strict=True)), 9
    )


def test_q_routing_never_searches_and_breaks_ties_evenly():
    memory, policy = learner(QRouting(epsilon=0.3), neighbourhood=3)
    memory.values[0, 0, :3] = [0.5, 0.1, 0.5]
    assert_drawn_with(memory, policy, {0: 0.45, 1: 0.1, 2: 0.45})


def test_first_reward_sets_the_value_and_later_ones_move_it():
    memory, policy = learner(AtaRia(alpha=0.25))
    for reward in (0.8, 0.4):
        complete(memory, policy, 0, 0, 1, reward)
    assert memory.values[0, 0, 1] == pytest.approx(0.7)
    assert memory.contacts[0, 1]["worth"] == pytest.approx(0.8 * 0.99 + 0.4)


def test_info_learns_of_the_neighbours_contact_and_bootstraps():
    memory, policy = learner(AtaRia(alpha=0.25, discount=0.5))
    action = INFO * memory.contacts.shape[1]
    memory.values[0, 0, :2] = [0.2, 0.6]
    search(memory, policy, TURN, action, new_state(0))
    assert tied(memory, KNOWN) in ({7}, {8}, {9})
    assert memory.values[0, 0, action] == pytest.approx(0.25 * (-0.05 + 0.5 * 0.6))


def test_reset_moves_tried_values_halfway_to_their_mean():
    values = np.array([[1.0, np.nan, 0.0], [np.nan] * 3])
    reset(values)
    np.testing.assert_array_equal(values, [[0.75, np.nan, 0.25], [np.nan] * 3])


@pytest.mark.parametrize(("n_prune", "possible"), [(True, {(1, 3)}), (False, {(1, 3), (2, 3)})])
def test_n_prune_evicts_the_least_valuable_and_never_the_newcomer(n_prune, possible):
    outcomes = set()
    for seed in range(20):
        memory, _ = learner(AtaRia(n_prune=n_prune))
        memory.contacts["worth"][0, :3] = [0.9, 0.4, -1.0]
        link(memory, 0, 2, new_state(seed))
        outcomes.add(tuple(sorted(tied(memory, LINKED))))
    assert outcomes == possible


@pytest.mark.parametrize(
    ("agents", "age", "kept"),
    [
        (AtaRia(), 99, True),
        (AtaRia(), 101, False),
        (AtaRia(forget_below=0), 10**6, True),
        (AtaRia(sas_kr=False), 0, False),
    ],
)
def test_sas_kr_keeps_fresh_values_outside_the_knowledge(agents, age, kept):
    (memory, policy), random = learner(agents), new_state(0)
    learn(memory, policy, 0, 0, 2, 0.7, 0.0)
    memory.clock[0] += age
    meet(memory, 0, 4, random)
    assert tied(memory, KNOWN) == {4}
    assert tied(memory, REMEMBERED) == ({3} if kept else set())
    np.testing.assert_equal(memory.values[0, 0, meet(memory, 0, 3, random)], 0.7 if kept else np.nan)


def test_full_slots_give_up_the_least_informative_contact():
    (memory, policy), random = learner(AtaRia(forget_below=0)), new_state(0)
    for _ in range(50):
        learn(memory, policy, 0, 0, 2, 0.7, 0.0)
    for newcomer in range(4, OTHERS):
        learn(memory, policy, 0, 0, meet(memory, 0, newcomer, random), 0.1, 0.0)
    assert tied(memory, REMEMBERED) == {3, *range(21, 29)}
