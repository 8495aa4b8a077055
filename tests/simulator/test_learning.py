import pickle

import numpy as np
import pytest
from scipy import optimize

import simulator
from simulator import WPL, Change, EpsilonGreedy, Network, Sarsa, simulate
from simulator._jit import jit
from simulator.learning import nets, policies, state, steps
from simulator.learning.agents import SIGNALS
from simulator.queueing.simulation import Simulation

FORK = [[0, 0.5, 0.5], [0, 0, 0], [0, 0, 0]]


def response(network, agents=None, **options):
    return simulate(network, agents, **{"until": 3000, "warmup": 1000, "seed": 0} | options).summary["response_time"]


evaluate, train = jit(nets.evaluate), jit(nets.train)


def value_by_formula(net, inputs, gain):
    offset, output, bias, *slopes = net.swapaxes(0, 1).reshape(net.shape[1], -1)
    sums = bias + inputs @ slopes
    return offset[:8].sum() + gain * output @ (sums / (1 + np.abs(sums)))


@pytest.mark.parametrize(("signals", "blocks"), [(1, 1), (3, 2)])
def test_training_follows_the_gradient_with_momentum(signals, blocks):
    generator = np.random.default_rng(0)
    weights, last_move = generator.normal(size=(2, 3, blocks, nets.FIRST_INPUT + signals, 8)).astype(np.float32)
    last_move[:, 1:, nets.OFFSET] = 0
    inputs, net = generator.uniform(-1, 1, signals), weights[1].astype(float)
    assert evaluate(weights, 1, inputs, 0.9) == pytest.approx(value_by_formula(net, inputs, 0.9), abs=1e-5)
    gradient = optimize.approx_fprime(net.ravel(), lambda flat: value_by_formula(flat.reshape(net.shape), inputs, 0.9))
    gradient = gradient.reshape(net.shape)
    gradient[:, nets.OFFSET] /= 8  # eight numbers share the offset's step
    trained, velocity = weights.copy(), last_move.copy()
    train(trained, velocity, 1, inputs, 0.9, 0.7, 0.3)
    np.testing.assert_allclose(trained[1] - net, 0.7 * gradient + 0.3 * last_move[1], atol=1e-5)
    np.testing.assert_allclose(velocity[1], trained[1] - net, atol=1e-6)
    np.testing.assert_array_equal(trained[[0, 2]], weights[[0, 2]])


def test_units_that_only_fill_a_block_stay_idle():
    memory = simulate(Network([1, 0, 0], [9, 9, 1.5], FORK), Sarsa(hidden=11), until=200, warmup=0, seed=0).memory
    outputs = memory[:, 1:].reshape(2, 2, 4, 8)[:, :, nets.OUTPUT].reshape(2, 16)
    assert outputs[:, :11].all() and not outputs[:, 11:].any()


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.filterwarnings("ignore:Values in x were outside bounds")  # the oracle's, in scipy 1.15
def test_projection_against_a_general_solver(seed):
    generator = np.random.default_rng(seed)
    size = generator.integers(1, 8)
    point, floor = (
        generator.normal(generator.choice([-1, 0.3]), generator.choice([0.05, 1]), size),
        generator.uniform(0, 1 / size),
    )
    truth = optimize.minimize(
        lambda x: np.sum((x - point) ** 2),
        np.full(size, 1 / size),
        bounds=[(floor, 1)] * size,
        constraints=optimize.LinearConstraint(np.ones(size), 1, 1),
        tol=1e-12,
    ).x
    policies.project(point, floor)
    np.testing.assert_allclose(point, truth, atol=1e-5)


def step(policy, values, chances):
    chances = np.array(chances, dtype=float)
    policy.rule(np.array(values, dtype=float), chances, np.array(list(vars(policy).values())))
    return chances


def test_policy_steps_by_hand():
    assert step(EpsilonGreedy(epsilon=0.3), [-2, -1, -5], [1, 0, 0]) == pytest.approx([0.1, 0.8, 0.1])
    assert step(EpsilonGreedy(epsilon=0), [-np.inf, -np.inf], [1, 0]) == pytest.approx([0.5, 0.5])
    # The average is −1.4, so Δ = (0.4 · 0.2, −1.6 · 0.2); the projection then adds 0.012 to each.
    assert step(WPL(zeta=0.1), [-1, -3], [0.8, 0.2]) == pytest.approx([0.82, 0.18])
    assert step(WPL(zeta=1, epsilon=0.1), [-1, -30], [0.8, 0.2]) == pytest.approx([0.9, 0.1])
    assert step(WPL(), [-1, -1], [0.8, 0.2]) == pytest.approx([0.8, 0.2])


def test_gate_follows_the_mean_square_of_its_window():
    errors, gate, window = (
        np.random.default_rng(0).normal(size=200),
        np.zeros(1, state.GATE).view(np.recarray),
        np.zeros(5),
    )
    found = [steps.passes_gate(gate[0], window, error, 1.0) for error in errors]
    assert found == [np.mean(errors[max(0, end - 5) : end] ** 2) >= 1 for end in range(1, 201)]


def test_a_closed_gate_stops_learning():
    network = Network([1, 0, 0], [9, 9, 1.5], FORK)
    ends = [simulate(network, Sarsa(error_threshold=limit), until=2000, warmup=0, seed=0) for limit in (1e9, 1e-3)]
    assert ends[0].history.policy[-1, 0] == pytest.approx(0.5)
    assert ends[1].history.policy[-1, 0] > 0.8


def delays(*times):
    """A line of two deciding nodes, 0 → {1, 2} and 1 → {3, 4}, in which no job waits."""
    routing = np.zeros((5, 5))
    routing[0, [1, 2]] = routing[1, [3, 4]] = 0.5
    return Network([1, 0, 0, 0, 0], 1 / np.array(times), routing, servers=40, distribution="fixed")


def test_rewards_are_the_time_from_forwarding_to_the_end():
    history = simulate(delays(7, 1, 5, 2, 2), Sarsa(), until=500, warmup=0, seed=0).history.sum("time")
    np.testing.assert_allclose(history.reward / history.rewarded, [-3, -5, -2, -2])


def test_expertness_compares_rewards_with_the_latest_value():
    # Untrained nets stay at the usual time, 4 from node 0, over 1 − discount; rewards there are −3 and −5.
    history = simulate(delays(7, 1, 5, 2, 2), Sarsa(alpha=0, discount=0), until=500, warmup=0, seed=0).history.sum(
        "time"
    )
    assert history.reward_above.values[0] == pytest.approx(history.rewarded.values[0])
    assert history.reward_below.values[0] == pytest.approx(history.rewarded.values[1])


@pytest.mark.parametrize("options", [{}, {"shared": True}, {"training_window": 5}], ids=str)
def test_values_reach_the_sarsa_fixed_point(options):
    # Choosing evenly, the next choice is worth −4 / (1 − 0.6) on average, so Q = r − 6.
    agents = Sarsa(alpha=0.002, discount=0.6, policy=EpsilonGreedy(epsilon=1), **options)
    simulation = Simulation(delays(7, 1, 5, 2, 2), agents, 0, np.array([50_000.0]))
    simulation.run_to(50_000.0)
    learners = simulation.learners
    values = [arc["scale"] * evaluate(learners.weights, int(arc["net"]), -np.ones(1), 1.0) for arc in learners.arcs]
    assert values == pytest.approx([-9, -11, -5, -5], abs=0.2)  # a step of 0.002 leaves a jitter of about 0.05


@pytest.mark.parametrize("signal", SIGNALS)
def test_every_signal_learns(signal):
    network = Network([1, 0, 0], [2, 4, 0.7], FORK)
    assert response(network, Sarsa(signals=signal)) < 0.6 * simulator.jackson(network).summary["response_time"]


def test_seeing_the_next_queue_beats_any_fixed_routing():
    network = Network([1.7, 0, 0], [99, 1, 1], FORK)
    informed = Sarsa(alpha=0.01, signals="next_queue", policy=EpsilonGreedy())
    assert response(network, informed, until=1e5) < 0.75 * simulator.jackson(network).summary["response_time"]


def test_shortest_queue_against_its_markov_chain(agrees):
    size, generator = 25, np.zeros((25, 25, 25, 25))
    for left, right in np.ndindex(size - 1, size - 1):
        share = (1 + np.sign(right - left)) / 2
        generator[left, right, left + 1, right], generator[left, right, left, right + 1] = share, 1 - share
    for level in range(1, size):
        generator[level, range(size), level - 1, range(size)] = generator[
            range(size), level, range(size), level - 1
        ] = 1
    rates = generator.reshape(size**2, -1)
    rates = (rates - np.diag(rates.sum(axis=1))).T
    rates[0] = 1
    chances = np.linalg.solve(rates, np.eye(size**2)[0]).reshape(size, size)
    truth = 2 * chances.sum(axis=0) @ np.arange(size) + 1 / 98
    network = Network([1, 0, 0], [99, 1, 1], FORK)
    agrees([response(network, simulator.ShortestQueue(), until=4e4, seed=seed) for seed in range(12)], truth, 0.01)


def test_least_expected_delay_looks_past_the_next_node():
    run = simulate(delays(1, 1, 2, 4, 3), simulator.LeastExpectedDelay(), until=200, warmup=0, seed=0)
    assert run.nodes.completions.sel(node=1) == 0 < run.nodes.completions.sel(node=2)


def test_agents_keep_the_chance_of_leaving(agrees):
    network = Network([5, 0, 0], 20, [[0, 0.1, 0.3], [0, 0, 0], [0, 0, 0]])
    runs = [simulate(network, Sarsa(), until=500, warmup=10, seed=seed) for seed in range(12)]
    agrees([run.nodes.throughput[1:].sum() for run in runs], 2)
    assert runs[0].network_at(100).forwarding[0] == pytest.approx(0.4)


@pytest.mark.parametrize("factor", [2.0**-30, 2.0**30])
def test_learning_does_not_depend_on_the_unit_of_time(factor):
    network, agents = simulator.erdos_renyi(20, 40), Sarsa(signals=SIGNALS)
    scaled = network.replace(arrival=network.arrival / factor, service=network.service / factor)
    found = response(scaled, agents, until=300 * factor, warmup=0) / factor
    assert found == pytest.approx(response(network, agents, until=300, warmup=0))


def test_wpl_comes_close_to_the_best_fixed_routing():
    network = simulator.erdos_renyi(100, 200)
    uniform, best = (
        simulator.jackson(each).summary["response_time"] for each in (network, simulator.optimal_routing(network))
    )
    runs = [
        simulate(network, Sarsa(policy=WPL(zeta=0.007)), until=3000, warmup=1000, seed=seed, snapshots=3)
        for seed in range(3)
    ]
    assert np.mean([run.summary["response_time"] for run in runs]) < uniform - 0.8 * (uniform - best)
    assert best < simulator.jackson(runs[0].network_at()).summary["response_time"] < 0.7 * uniform


def test_agents_route_around_a_breakdown():
    network = Network([1, 0, 0], [9, 3, 1.5], FORK)
    broken = simulator.optimal_routing(network).replace(changes=[Change(1000, service=[9, 0.3, 1.5])])
    assert 10 * response(broken, Sarsa(), warmup=2000) < response(broken, warmup=2000)


def test_agents_are_immutable_values():
    agents = Sarsa(signals=["queue"], policy=WPL(zeta=0.1))
    assert {pickle.loads(pickle.dumps(agents))} == {agents}
    with pytest.raises(AttributeError):
        agents.alpha = 1


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (Sarsa, {"alpha": -0.1}),
        (Sarsa, {"discount": 1}),
        (Sarsa, {"momentum": np.nan}),
        (Sarsa, {"policy": WPL}),
        (Sarsa, {"hidden": 0}),
        (Sarsa, {"training_window": 0}),
        (Sarsa, {"policy": type("Mine", (WPL,), {})()}),
        (Sarsa, {"reward": "time"}),
        (Sarsa, {"memory": [1, 2]}),
        (Sarsa, {"parameters": {"rate": 1}}),
        (Sarsa, {"signals": [len]}),
        (simulator.MarginalCost, {"memory": 0}),
        (Sarsa, {"shared": "no"}),
        (Sarsa, {"signals": ["delay"]}),
        (Sarsa, {"signals": []}),
        (WPL, {"zeta": "fast"}),
        (EpsilonGreedy, {"epsilon": 2}),
    ],
)
def test_bad_settings_are_refused(kind, options):
    with pytest.raises(ValueError, match=next(iter(options)).removesuffix("s")):
        kind(**options)
