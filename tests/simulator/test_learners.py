"""Users' own learners, and their own policies, rewards and signals in Sarsa."""

import math
import pickle
import runpy
from pathlib import Path

import numba
import numpy as np
import pytest

import simulator
from simulator import EpsilonGreedy, JobClass, Learner, Network, Router, Sarsa, Station, dynamics, simulate
from simulator.learning import doors

FORK = Network([1, 0, 0], [9, 4, 0.7], [[0, 0.5, 0.5], [0, 0, 0], [0, 0, 0]])
RANDOM = simulator.erdos_renyi(30, 60)


def run(agents, network=FORK, until=300, seed=0, **options):
    return simulate(network, agents, until=until, warmup=0, seed=seed, **options)


def at_random(decision):
    return decision.options[int(decision.chance * len(decision.options))]


def ignore(feedback):
    pass


def greedy(decision):
    if decision.chance < decision.parameters[0]:
        return decision.options[int(decision.chance / decision.parameters[0] * len(decision.options))]
    return decision.options[decision.memory[decision.arcs].argmax()]


def average(feedback):
    feedback.memory[feedback.arc] += 0.05 * (feedback.reward - feedback.memory[feedback.arc])


BANDIT = Learner(greedy, average, memory=8, parameters=[0.1])


def note(decision):
    decision.notes[0] += decision.time
    decision.notes[1] = decision.station + 1
    return decision.options[int(decision.chance * len(decision.options))]


def log(feedback):
    """Agent 0's row counts the entries, and then holds them."""
    book = feedback.memories[0]
    entry = book[1 + 14 * int(book[0]) :][:14]
    entry[:6] = (
        feedback.entered,
        feedback.decided,
        feedback.next_decided,
        feedback.time,
        feedback.waited,
        feedback.reward,
    )
    entry[6:10] = feedback.station, feedback.job_class, feedback.option, feedback.agent
    entry[10:] = feedback.notes[0], feedback.next_notes[1], 1.0 * feedback.served, feedback.usual
    book[0] += 1


def test_feedback_agrees_with_the_record_of_visits():
    routing = {"a": {"b": 0.5, "c": 0.5}, "b": {"c": 0.5, "d": 0.5}}
    jobs = JobClass(arrival={"a": 0.5}, service=dict.fromkeys("abcd", 1.5), routing=routing)
    stations = dict.fromkeys("abc", Station()) | {"d": Station(room=0, when_full="lose")}
    found = run(Learner(note, log, memory=10_000), Network.build(stations, {"x": jobs, "y": jobs}), record=True)
    logged = found.memory[0, 1 : 1 + 14 * int(found.memory[0, 0])].reshape(-1, 14)

    expected = []
    for _, visits in found.visits.groupby("job"):
        way, times = visits.station.cat.codes.tolist(), visits.left.tolist()
        kind, served = visits["class"].cat.codes.iloc[0], visits.outcome.iloc[-1] == "served"
        for step in range(len(way) - 1) if np.isfinite(times[-1]) else ():
            is_last = step == len(way) - 2
            row = visits.arrived.iloc[0], times[step], times[step + 1], times[-1], visits.wait.sum()
            row += times[step] - times[-1], way[step], kind, way[step + 1], 4 * kind + way[step]
            expected.append((*row, times[step], 0 if is_last else way[step + 1] + 1, served))
    logged[:, 5] += 4 * logged[:, 13] * (1 - logged[:, 12])
    assert not logged[:, 12].all()
    np.testing.assert_allclose(sorted(logged[:, :13].tolist()), sorted(expected), atol=1e-9)
    assert found.history.rewarded.sum() == len(logged)


def test_a_learner_finds_the_quick_arc_and_dynamics_follow_it():
    found = run(BANDIT, until=20_000)
    # It sends 95% of the jobs to the quick node, an M/M/1 queue, and the rest to the slow one.
    assert found.history.policy[1:, 0].mean() == pytest.approx(0.95, abs=4 * math.sqrt(0.05 / 19_000))
    means = (found.history.reward.sum("time") / found.history.rewarded.sum("time")).values
    assert means[0] == pytest.approx(-1 / 3.05, rel=0.05) and means[1] == pytest.approx(-1 / 0.65, rel=0.15)
    assert dynamics.distance_from_uniform(found)[1:, 0].mean() == pytest.approx(0.9, abs=0.02)
    assert dynamics.regret(found)[-1, 0] == pytest.approx(0.05 * (means[0] - means[1]), rel=0.15)
    assert dynamics.incentive_to_deviate(found)[:, 0].min() > 0
    sums = dynamics.expertness(found).sel(node=0).sum()
    assert sums.positive.item() == pytest.approx(sums.negative.item(), rel=0.01)  # about their own mean
    assert dynamics.backbone_history(found).local_control.notnull().all()


@pytest.mark.parametrize("options", [{}, {"shared": True, "hidden": 12, "signals": ["queue", "wait"]}], ids=str)
def test_what_sarsa_learned_starts_another_run(options):
    first = run(Sarsa(**options), RANDOM, until=3000)
    still = Sarsa(**options, alpha=0, momentum=0, policy=simulator.WPL(zeta=0), memory=first.memory)
    np.testing.assert_allclose(run(still, RANDOM).memory, first.memory, atol=1e-12)
    np.testing.assert_allclose(first.memory[:, 0], first.history.policy[-1])
    warm, cold = (run(Sarsa(**options, memory=memory), RANDOM, seed=1) for memory in (first.memory, None))
    assert warm.summary["response_time"] < 0.9 * cold.summary["response_time"]


def test_what_a_learner_learned_starts_another_run():
    def count(feedback):
        feedback.memory[feedback.arc] += 1

    first = run(Learner(at_random, count, memory=[10, 20]))
    again = Learner(at_random, count, memory=first.memory)
    assert first.memory.tolist() == [
        np.add(first.history.rewarded.values.sum(axis=0), [10, 20]).tolist(),
        [10, 20],
        [10, 20],
    ]
    for _ in range(2):
        np.testing.assert_array_equal(run(again).memory - first.memory, first.memory - [10, 20])
    assert {pickle.loads(pickle.dumps(BANDIT))} == {BANDIT}


def own_greedy(values, chances, parameters):
    is_best = values == values.max()
    chances[:] = parameters[0] / len(values) + is_best * ((1 - parameters[0]) / is_best.sum())


def own_reward(feedback):
    return feedback.decided - feedback.time


def own_signal(decision, option):
    # The built-in "next_queue", for nodes that serve at `parameters` and run at 1 / 1.2.
    work, stay = (decision.jobs[option] + 1) / decision.parameters[1 + option], 6 / decision.parameters[1 + option]
    return (work - stay) / (work + stay)


def test_own_functions_that_restate_the_built_in_ones_make_the_same_run():
    own = Sarsa(policy=own_greedy, reward=own_reward, signals=["wait", own_signal], parameters=[0.2, *RANDOM.service])
    built_in = Sarsa(policy=EpsilonGreedy(epsilon=0.2), signals=["wait", "next_queue"])
    assert run(own, RANDOM).summary == run(built_in, RANDOM).summary


def test_agents_pursue_their_own_reward():
    found = run(Sarsa(policy=EpsilonGreedy(), reward=lambda feedback: 1.0 if feedback.option == 2 else -1.0), until=900)
    assert found.history.probability[-1, 1] > 0.9
    assert dynamics.expertness(found).absolute.sel(node=0).sum() == found.history.rewarded.sum()


FAVOURITE = 0


def favourite(decision):
    return decision.options[FAVOURITE]


def test_a_function_is_compiled_again_only_if_what_it_reads_has_changed(monkeypatch):
    def taking(position):
        return lambda decision: decision.options[position]

    assert doors.compiled(taking(0), doors.CHOOSE) is doors.compiled(taking(0), doors.CHOOSE)
    assert run(Router(taking(1))).nodes.completions[1] == run(Router(favourite)).nodes.completions[2] == 0
    monkeypatch.setitem(globals(), "FAVOURITE", 1)
    assert run(Router(favourite)).nodes.completions[1] == 0


def test_functions_may_be_compiled_already_and_have_defaults():
    compiled = numba.njit(lambda decision, last=1: decision.options[last])
    assert run(Router(compiled)).nodes.completions[1] == 0


def misspelt(decision):
    first = decision.options[0]
    return first + decision.queue  # here


def calls_python(decision):
    return at_random(decision)  # here


def adds_text(feedback):
    feedback.memory[0] = 1
    feedback.memory[0] += "one"  # here


def imports(feedback):
    import os  # here

    os.getcwd()


def writes_to_the_network(decision):
    decision.jobs[0] = 0  # here
    return decision.options[0]


def reaches_too_far(feedback):
    if feedback.time > 20:
        feedback.memory[5] = 1  # here


def divides(decision, option):
    return 1 / decision.jobs[option]  # here


def sometimes_returns(decision):  # here
    if decision.chance < 0.5:
        return decision.options[0]


def unnormalised(values, chances, parameters):  # here
    chances[:] = 1


@pytest.mark.parametrize(
    ("agents", "message"),
    [
        (Router(misspelt), "cannot compile the choose function 'misspelt'.*'queue'.* which has time, station"),
        (Router(calls_python), "'at_random'; put @numba.njit on"),
        (Router(writes_to_the_network), "cannot compile.*readonly"),
        (Router(sometimes_returns), "must always return one of decision.options"),
        (Learner(at_random, adds_text), "cannot compile the learn function"),
        (Learner(at_random, imports), "cannot compile the learn function"),
        (Learner(at_random, reaches_too_far, memory=2), r"time 2\d\.\d+, the learn .* station 0 with IndexError"),
        (Sarsa(signals=divides), "the signal function 'divides' failed .* divide by zero"),
        (Sarsa(policy=unnormalised), r"gave \[1.0, 1.0\] at station 0; .* sum to 1"),
        (Sarsa(policy=sometimes_returns), r"must take \(values, chances, parameters\)"),
        (Router(lambda decision: 0), r"chose 0 at station 0; .* \[1, 2\]"),  # here
        (Sarsa(reward=lambda feedback: math.inf), "gave inf .* finite"),  # here
    ],
)
def test_a_function_that_goes_wrong_gets_a_short_error_with_its_line(agents, message):
    with pytest.raises(ValueError, match=message) as caught:
        run(agents)
    _, place, line = str(caught.value).splitlines()
    assert "test_learners.py" in place and line.endswith("# here")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Learner(at_random, None), "learn cannot be None"),
        (lambda: Learner(at_random, ignore, memory=0.5), "memory must be a whole number"),
        (lambda: Learner(at_random, ignore, memory=[[1], [1, 2]]), "memory cannot be"),
        (lambda: Learner(at_random, ignore, notes=65), "notes"),
        (lambda: run(Learner(at_random, ignore, memory=np.zeros((2, 2)))), "2 rows, and this network has 3 agents"),
        (lambda: run(Learner(at_random, ignore, memory=4_000_000), RANDOM), "at most 100,000,000 numbers"),
        (lambda: run(Sarsa(memory=run(Sarsa(), RANDOM).memory)), r"need \(2, 33\)"),
        (lambda: run(Sarsa(memory=np.full((2, 33), np.nan))), "must be finite"),
    ],
)
def test_bad_learners_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_the_manuals_q_learner_beats_the_best_fixed_routing():
    root = Path(__file__).parents[2]
    script = root / "studies" / "calibrate_q_learning.py"
    assert script.read_text(encoding="utf-8") in (root / "docs" / "learners.md").read_text(encoding="utf-8")
    example = runpy.run_path(str(script))
    fixed = simulator.jackson(simulator.optimal_routing(example["network"])).summary["response_time"]
    assert max(example["simulate"](0.03, 0.01, seed) for seed in range(3)) < fixed / example["uniform"] < 1
