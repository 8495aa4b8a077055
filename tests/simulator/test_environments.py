"""The Gymnasium and PettingZoo environments."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import api_test, seed_test

import simulator
from simulator import AgentEnv, Change, Env, JobClass, Learner, Network, Station, dynamics, simulate

RANDOM = simulator.erdos_renyi(nodes=10, arcs=22)
REWIRED = RANDOM.replace(
    service=4, changes=Change(20, routing=simulator.erdos_renyi(nodes=10, arcs=22, seed=1).routing)
)
ROUTINGS = {"x": {"a": {"b": 0.5, "c": 0.5}, "c": {"a": 0.1, "b": 0.1, "d": 0.7}}, "y": {"a": {"c": 0.5, "d": 0.5}}}
CLASSES = Network.build(
    dict.fromkeys("abc", Station()) | {"d": Station(room=0, when_full="lose")},
    {
        name: JobClass(arrival={"a": 0.6}, service=dict.fromkeys("abcd", 2), routing=routing)
        for name, routing in ROUTINGS.items()
    },
)
NETWORKS = [RANDOM, REWIRED, CLASSES]


def fewest(decision):
    return decision.options[decision.jobs[decision.options].argmin()]


def add_up(feedback):
    feedback.memory[0] += feedback.reward


FEWEST = Learner(fewest, add_up, memory=1)


@pytest.mark.parametrize("network", NETWORKS)
def test_a_learner_and_an_environment_make_the_same_run(network):
    env, total, truncated = Env(network, until=60), 0, False
    observation, info = env.reset(seed=4)
    while not truncated:
        assert env.action_masks().tolist() == info["action_mask"].tolist()
        jobs = np.where(info["action_mask"], observation["jobs"][info["options"]], np.inf)
        observation, reward, _, truncated, info = env.step(jobs.argmin())
        total += reward
    run = simulate(network, FEWEST, until=60, warmup=0, seed=4)
    assert -total == pytest.approx(60 * run.summary["jobs"])
    assert observation["jobs"].tolist() == run.nodes.unfinished.values.tolist()
    check_env(env, skip_render_check=True)


def test_copies_step_together_and_each_mask_marks_the_open_arcs():
    copies = gymnasium.vector.SyncVectorEnv([lambda: Env(REWIRED, until=30)] * 3)
    copies.action_space.seed(0)
    copies.reset(seed=0)
    episodes = 0
    for _ in range(300):
        observations, _, _, truncated, infos = copies.step(copies.action_space.sample())
        episodes += truncated.sum()
        for copy in np.flatnonzero(~truncated):
            routing = REWIRED.routing_before(infos["time"][copy]).toarray()[observations["station"][copy]]
            options, mask = infos["options"][copy], infos["action_mask"][copy]
            assert options[mask == 1].tolist() == np.flatnonzero(routing).tolist() == sorted(set(options))
    assert episodes >= 3


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.filterwarnings("ignore::UserWarning:pettingzoo")  # advice on names, dictionaries and rendering
def test_pettingzoos_own_checks(network):
    api_test(AgentEnv(network, until=30), num_cycles=500)
    seed_test(lambda: AgentEnv(network, until=30), num_cycles=50)


@pytest.mark.parametrize("network", NETWORKS)
def test_each_decision_gets_its_reward_and_the_run_is_a_learners(network):
    env, decided, rewards = AgentEnv(network, until=60, warmup=10, record=True), {}, {}
    env.reset(seed=4)
    for agent in env.agent_iter():
        observation, reward, _, truncated, info = env.last()
        assert reward == pytest.approx(sum(earned for _, earned in info["feedback"]))
        for decision, earned in info["feedback"]:
            assert decided[decision][0] == agent and decision not in rewards
            rewards[decision] = earned
        if not truncated:
            decided[info["decision"]] = agent, info["time"]
        env.step(
            None if truncated else np.where(observation["action_mask"], observation["observation"][2:], 1e9).argmin()
        )
    assert rewards.keys() == decided.keys()

    run = simulate(network, FEWEST, until=60, warmup=10, seed=4, record=True)
    assert env.run.summary == pytest.approx(run.summary, nan_ok=True)
    np.testing.assert_allclose(dynamics.regret(env.run), dynamics.regret(run))
    served = run.visits.groupby("job").filter(lambda visits: (visits.outcome == "served").all())
    remaining = dict(zip(served.left, served.groupby("job").left.transform("max") - served.left, strict=True))
    known = [(rewards[decision], -remaining[time]) for decision, (_, time) in decided.items() if time in remaining]
    assert len(known) > 30
    np.testing.assert_allclose(*zip(*known, strict=True))


def test_misuse_is_named():
    env = AgentEnv(CLASSES, until=30)
    with pytest.raises(ValueError, match="call reset first"):
        env.step(0)
    env.reset(seed=0)
    with pytest.raises(ValueError, match=r"station_a can now take the actions \["):
        env.step(env.last()[0]["action_mask"].argmin())
    with pytest.raises(ValueError, match="has not ended"):
        _ = env.run
    for kind in (Env, AgentEnv):
        with pytest.raises(ValueError, match="nothing to decide"):
            kind(Network([1, 0], 2, [[0, 1], [0, 0]]), until=5)
        with pytest.raises(ValueError, match="must be a Network"):
            kind([[0]], until=5)
