"""The thesis's worked examples, corrected where its arithmetic is wrong."""

from collections import Counter

import numpy as np
import pytest

from simulator.allocation import AtaRia, QRouting, SensorNetwork, simulate
from simulator.allocation.learner import Turn, category_of, list_options, new_learners, target
from simulator.allocation.memory import ALLOC, EXEC, INFO, LINK
from simulator.allocation.objectives import battery_state, lifetime, path_cost, resilience
from simulator.allocation.trends import action_impacts, add_reward, new_trends, transform


def available(known, neighbourhood, task, capable):
    memory, policy = new_learners(AtaRia(), np.array([known]), 100, 10, neighbourhood)
    count = list_options(memory, policy, Turn(0, task, capable, np.zeros(100, bool)), True)
    actions = [(category_of(memory, action), target(memory, 0, action)) for action in policy.options["action"][:count]]
    return {(category, None if category == EXEC else other) for category, other in actions}


def test_example_8_5_1_available_actions():
    common = {(ALLOC, 2), (INFO, 2), (LINK, 3)}
    assert available([2, 3], 1, task=0, capable=True) == common | {(EXEC, None)}  # salinity can be allocated too
    assert available([2, 3], 1, task=1, capable=False) == common


def test_example_b_2_1_has_ten_links_not_twenty():
    actions = {
        (category, other, task if category == ALLOC else None)
        for task in range(10)
        for category, other in available(range(1, 21), 10, task, capable=False)
    }
    assert Counter(action[0] for action in actions) == {ALLOC: 100, INFO: 10, LINK: 10}


@pytest.mark.parametrize(
    ("sizes", "impacts"),
    [
        ((10, 20, 100), (1 / 8, 3 / 5)),
        ((5, 7, 10), (0.102, 0.193)),
        ((5, 7, 50), (0.102, 0.553)),
        ((5, 7, 100), (0.102, 0.598)),
    ],
)
def test_example_c_3_1_and_table_c_2_action_impacts(sizes, impacts):
    assert action_impacts(*sizes) == pytest.approx(impacts, abs=5e-4)


def test_falling_rewards_call_for_exploration():
    matrix = new_trends(1)[0]
    for count, reward in enumerate([0.8] * 100 + [0.5] * 80 + [0.8] * 10 + [0.2] * 10):
        add_reward(matrix, count, reward)
    assert matrix[:, -1] == pytest.approx([0.2, 0.5, 0.65])
    matrix[2, -1] = 0.8
    assert transform(matrix, 0.5) == pytest.approx(0.65)


def test_example_12_5_1_evenness():
    assert battery_state(np.array([0.1, 0.9, 0.4])) == pytest.approx((1.4 / 3, 0.14111), abs=1e-5)


def test_example_12_5_3_path_cost_is_500_not_400():
    assert path_cost(40 + 60 + 50, 1, 200) == 500


def test_example_12_6_1_coverage():
    network = SensorNetwork(
        sensors=[(0.5, 0.5)], demand_points=[(0.501, 0.5), (0.6, 0.5)], max_range=0.01, neighbourhood=1, knowledge=1
    )
    assert simulate(network, QRouting(), episodes=1, seed=0).summary["coverage"] == 0.5


def test_example_12_6_2_resilience_and_lifetime():
    assert resilience(np.array([0.8, 0.0]), np.array([0.9, 0.0])) == pytest.approx([0.8889, 0], abs=1e-4)
    assert lifetime(np.array([0.8] * 22 + [0.4] * 8), 0.5) == 22
