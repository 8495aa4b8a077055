"""Speed, start-up, scaling and learning of the queueing simulator, on one core and in CPU time.

    python benchmarks/queueing.py [PART ...]

The parts are speed, features, learners, start, intervals, scaling, balancer, learning and disruption; by default all.
Each writes its table in docs/queueing.md. The first two need SimPy and Ciw. The exit status is 1 if a target is missed.
"""

import argparse
import collections
import contextlib
import itertools
import json
import os
import resource
import subprocess
import sys
import tempfile
import time

import numpy as np
from scipy import sparse, stats
from tables import ROOT, publish

import simulator
from simulator import WPL, Change, EpsilonGreedy, Sarsa

FRESH_SEEDS = range(101, 106)
SCENARIOS = list(itertools.product(["BBV", "ER"], [1.2, 1.8]))
missed, table = [], []


def target(name, met):
    if not met:
        missed.append(name)


def row(*cells):
    table.append(cells)


def header(*cells):
    table[:] = [cells]


def grow(model, nodes, delta=1.2, seed=0):
    options = {"delta_v": delta, "delta_e": delta, "seed": seed}
    return simulator.bbv(nodes, **options) if model == "BBV" else simulator.erdos_renyi(nodes, 2 * nodes, **options)


def timed(function, *arguments, **options):
    start = time.process_time()
    result = function(*arguments, **options)
    return result, time.process_time() - start


def three_way_network(nodes=1000):
    """Every node chooses among three older ones, so nearly every service needs a decision; all run at 80%."""
    generator = np.random.default_rng(0)
    arcs = [
        (1 / min(node, 3), node, older)
        for node in range(1, nodes)
        for older in generator.choice(node, min(node, 3), replace=False)
    ]
    chances, *ends = zip(*arcs, strict=True)
    routing = sparse.coo_array((chances, ends), shape=(nodes, nodes))
    idle = simulator.Network(generator.uniform(0.1, 1, nodes), 1e9, routing)
    return idle.replace(service=simulator.jackson(idle).nodes.throughput.values / 0.8)


def speed():
    """Our figure includes setting up and the statistics; the peers' is their run alone."""
    from queueing_peers import in_ciw, in_simpy

    network = three_way_network()

    def ours(agents):
        def build(network, seed):
            return lambda until: simulator.simulate(network, agents, until=until, warmup=0, seed=seed).summary[
                "completions"
            ]

        return build

    engines = {
        "SimPy": (in_simpy, 60),
        "Ciw": (in_ciw, 2),
        "simulator, fixed routing": (ours(None), 3000),
        "simulator, WPL agents": (ours(Sarsa(policy=WPL())), 1500),
    }
    for agents in (None, Sarsa()):
        simulator.simulate(network, agents, until=1, warmup=0, seed=0)
    rates = {name: [] for name in engines}
    for seed, (name, (build, until)) in itertools.product(range(5), engines.items()):
        services, seconds = timed(build(network, seed), until)
        rates[name].append(services / seconds)
    header("1,000 nodes, median of 5", "Services per second", "× SimPy")
    ratios = {name: np.median(np.divide(values, rates["SimPy"])) for name, values in rates.items()}
    for name, values in rates.items():
        row(name, f"{np.median(values):,.0f}", f"{ratios[name]:.3g}")
    target("140 × SimPy with fixed routing", ratios["simulator, fixed routing"] >= 140)
    target("60 × SimPy with agents", ratios["simulator, WPL agents"] >= 60)


def learners():
    """Users' own ε-greedy agents against the built-in ones, on the network of `speed`."""
    from queueing_learners import restated

    network = three_way_network()
    agents = {"`Sarsa(policy=EpsilonGreedy())`": Sarsa(policy=EpsilonGreedy())} | restated(network)
    rates, times = np.zeros((2, len(agents), 5))
    for each in agents.values():
        simulator.simulate(network, each, until=1, warmup=0, seed=0)
    for seed, (position, each) in itertools.product(range(5), enumerate(agents.values())):
        run, seconds = timed(simulator.simulate, network, each, until=1500, warmup=0, seed=seed)
        rates[position, seed], times[position, seed] = (
            run.summary["completions"] / seconds,
            run.summary["response_time"],
        )
    header("1,000 nodes, median of 5", "Services per second", "Share of the built-in speed", "Response time")
    for name, own, share, found in zip(agents, rates, np.median(rates / rates[0], axis=1), times, strict=True):
        row(name, f"{np.median(own):,.0f}", f"{share:.0%}", f"{np.median(found):.3g}")
        if "nets" not in name:  # reported only: it times the user's scalar loops against the built-in vectors
            target(f"{name}: 80% of the built-in speed", share >= 0.8)


def features():
    """Ten runs of each, of one length. Ours include setting up and the statistics; Ciw's are its run alone."""
    import queueing_peers as peers

    header("Model", "× Ciw", "Measure", "simulator", "Ciw")
    for name, until, measures in (
        ("call_centre", 30 * 43_200, ("response_time", "abandoned", "gold.abandoned")),
        ("blocking_line", 40_000, ("response_time", "response_time_p90", "lost")),
    ):
        network, ours, theirs, ratios = getattr(peers, name)(), [], [], []
        simulator.simulate(network, until=until / 100, warmup=0, seed=0)
        for seed in range(10):
            run, seconds = timed(simulator.simulate, network, until=until, warmup=0, seed=seed)
            their_seconds, summary = peers.measure_in_ciw(getattr(peers, f"{name}_in_ciw"), until, seed)
            ours.append([run.summary[measure] for measure in measures])
            theirs.append([summary[measure] for measure in measures])
            ratios.append(their_seconds / seconds)
        means, errors = np.mean([ours, theirs], axis=1), stats.sem([ours, theirs], axis=1)
        for measure, mean, error in zip(measures, means.T, errors.T, strict=True):
            row(name, f"{np.median(ratios):.0f}", measure, *map("{:.4g} ± {:.1g}".format, mean, error))
            target(f"{name}: {measure} agrees with Ciw", abs(mean[0] - mean[1]) < 3 * np.hypot(*error))
        target(f"{name}: 100 × Ciw", np.median(ratios) >= 100)


def start():
    header("New process, to the first result", "Cold: compiles, CPU seconds", "Cached")
    for name, options in {
        "Plain": "",
        "With agents": "s.Sarsa(), ",
        "With features": "record=True, ",
        "With both": "s.Sarsa(), record=True, ",
    }.items():
        script, seconds = f"import simulator as s; s.simulate(s.bbv(100), {options}until=10, warmup=0, seed=0)", []
        with tempfile.TemporaryDirectory() as cache:
            for _ in range(2):
                before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
                subprocess.run([sys.executable, "-c", script], env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)
                seconds.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
        row(name, *(f"{each:.1f}" for each in seconds))
        target(f"{name}: under 30 s cold and 2 s cached", seconds[0] < 30 and seconds[1] < 2)


def intervals():
    """How often `replicate`, with the automatic warm-up, holds the mean response time of M/M/1 at 90% load."""
    header("Runs", "Until", "Intervals that hold, of 300", "Median warm-up")
    for runs, until in ((10, 5000), (10, 50_000)):
        queue, options = simulator.Network([0.9], [1], [[0]]), {"runs": runs, "until": until, "warmup": "auto"}
        tables = [simulator.replicate(queue, seed=seed, **options) for seed in range(1000, 1300)]
        held = np.mean([table.lower["response_time"] < 10 < table.upper["response_time"] for table in tables])
        row(runs, f"{until:,}", f"{held:.1%}", f"{np.median([table.attrs['warmup'] for table in tables]):.0f}")
        target(f"90% of intervals hold with until={until}", held >= 0.9)


def balancer():
    """Jobs come at rate 3.2 to servers of rate 2.5, 1 and 0.5. The tests find the optimum by value iteration."""
    optimum, network = 1.64, simulator.Network([3.2, 0, 0, 0], [1e6, 2.5, 1, 0.5], np.eye(4)[:, :1] * [0, 1, 1, 1] / 3)
    header("Routing", "Response time")
    row("Best fixed", f"{exact(simulator.optimal_routing(network)):.3g}")
    for agents in (Sarsa(), simulator.ShortestQueue(), simulator.LeastExpectedDelay(), simulator.MarginalCost()):
        found = np.mean([response(network, agents, seed, until=100_000) for seed in FRESH_SEEDS])
        row(type(agents).__name__, f"{found:.3g}")
    target("marginal costs are within 15% of the optimum", found < 1.15 * optimum)


def measure_size(model, nodes, until):
    """Run in a process of its own, so that the peak memory is this size's."""

    def peak():  # megabytes; getrusage would start from the parent's peak
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024

    simulator.simulate(grow(model, 10), Sarsa(), until=10, warmup=0, seed=0)
    base = peak()
    network, building = timed(grow, model, nodes)
    solving = timed(simulator.jackson, network)[1]
    run, running = timed(simulator.simulate, network, Sarsa(), until=until, warmup=0, seed=0)
    print(json.dumps([building, solving, running, run.summary["completions"], peak() - base]))


def scaling():
    header("Network", "Nodes", "Until", "Build, s", "Solve, s", "WPL run, s", "Services", "Added memory, MB")
    for model in ("BBV", "ER"):
        found = {}
        for nodes, until in ((1000, 100), (10_000, 100), (100_000, 100), (1000, 1000), (1000, 10_000)):
            command = [sys.executable, "-c", f"import queueing; queueing.measure_size({model!r}, {nodes}, {until})"]
            printed = subprocess.check_output(command, cwd=os.path.dirname(os.path.abspath(__file__)))
            *seconds, services, memory = found[nodes, until] = np.array(json.loads(printed))
            row(
                model,
                f"{nodes:,}",
                f"{until:,}",
                *(f"{each:.2g}" for each in seconds),
                f"{services:,.0f}",
                f"{memory:.0f}",
            )
        small, large = found[1000, 100], found[10_000, 100]
        target(f"{model}: ten times the nodes in under 25 times the time", np.all(large[:3] < 25 * small[:3]))
        target(f"{model}: ten times the nodes in under 15 times the memory", large[4] < 15 * small[4])
        target(f"{model}: memory flat in time", found[1000, 10_000][4] < found[1000, 1000][4] + 3)


def response(network, agents, seed, until=6000):
    return simulator.simulate(network, agents, until=until, warmup=3000, seed=seed, snapshots=1).summary[
        "response_time"
    ]


def exact(network):
    return simulator.jackson(network).summary["response_time"]


def learning():
    """Settings are picked on networks and runs of seeds 0 and 1, and judged on five others."""
    grid = [
        Sarsa(alpha=alpha, policy=policy, shared=shared)
        for alpha in (0.03, 0.1)
        for policy in (WPL(zeta=0.002), WPL(zeta=0.006), WPL(zeta=0.002, epsilon=0.01), WPL(zeta=0.006, epsilon=0.01))
        for shared in (False, True)
    ]
    others = {
        "Default agents": Sarsa(),
        "ε-greedy, sees next queue": Sarsa(policy=EpsilonGreedy(), signals="next_queue"),
        "Shortest queue": simulator.ShortestQueue(),
        "Least expected delay": simulator.LeastExpectedDelay(),
        "Marginal cost": simulator.MarginalCost(),
    }
    header("Network, δ", "Best fixed routing", "Calibrated WPL", "Its share of the gain (least)", *others)
    picks = []
    for model, delta in SCENARIOS:
        training = [grow(model, 200, delta, seed) for seed in range(2)]
        best = min(grid, key=lambda agents: sum(response(each, agents, seed) for seed, each in enumerate(training)))
        picks.append(f"{model} {delta}: alpha={best.alpha}, {best.policy}, shared={best.shared}")
        changes = []
        for seed in FRESH_SEEDS:
            network = grow(model, 200, delta, seed)
            times = [response(network, agents, seed) for agents in (best, *others.values())]
            changes.append(np.array([exact(simulator.optimal_routing(network)), *times]) / exact(network) - 1)
        changes = np.array(changes)
        means, shares = [f"{mean:+.0%}" for mean in changes.mean(axis=0)], changes[:, 1] / changes[:, 0]
        row(f"{model} {delta}", *means[:2], f"{shares.mean():.0%} ({shares.min():.0%})", *means[2:])
        target(f"{model} {delta}: 80% of the best fixed routing's gain", shares.mean() >= 0.8)
        target(f"{model} {delta}: defaults beat uniform routing", changes[:, 2].max() < 0)
        target(
            f"{model} {delta}: marginal costs match the best fixed routing", np.mean(changes[:, -1] - changes[:, 0]) < 0
        )
    print("", *picks, sep="\n")


def disruptions(network, best, delta, seed):
    """Four events that start at time 3,000, each of which some routing can survive."""
    busiest = np.argsort(-simulator.jackson(best).nodes.throughput.values)

    def at_busiest_node(change):
        for node in busiest:
            candidate = change(np.arange(network.nodes) == node)
            with contextlib.suppress(ValueError):
                simulator.optimal_routing(network.replace(changes=[candidate]).at(3000), tolerance=0.05)
                return [candidate]
        raise RuntimeError("no node can be relieved")

    only_ways = network.target[network.out_degree[network.source] == 1]
    avoidable = next(node for node in busiest if network.in_degree[node] and node not in only_ways)
    signs = np.random.default_rng(seed).choice([-1, 1], network.nodes)
    return {
        # The busiest node whose senders all have another arc stops, and is repaired 500 later.
        "breakdown": [
            Change(3000, service=network.service * (np.arange(network.nodes) != avoidable)),
            Change(3500, service=network.service),
        ],
        # The busiest node that can be relieved loses half its speed, or gets half its capacity in new outside jobs.
        "slowdown": at_busiest_node(lambda node: Change(3000, service=network.service * (1 - node / 2))),
        "hot spot": at_busiest_node(lambda node: Change(3000, arrival=network.arrival + node * network.service / 2)),
        # Every outside rate moves up or down by three quarters of the spare capacity.
        "scattered shift": [Change(3000, arrival=network.arrival * (1 + 0.75 * (delta - 1) * signs))],
    }


def disruption():
    """Agents against the routing that was best before an event: median response time from 3,000 to 9,000."""
    rivals = {
        "WPL": Sarsa(policy=WPL(zeta=0.006, epsilon=0.01)),
        "ε-greedy, sees next queue": Sarsa(policy=EpsilonGreedy(), signals="next_queue"),
        "Marginal cost": simulator.MarginalCost(),
    }
    header("Network, δ", "Event", "Old best routing", *(f"{name} (wins of 5)" for name in rivals))
    for model, delta in SCENARIOS:
        times = collections.defaultdict(list)
        for seed in FRESH_SEEDS:
            network = grow(model, 200, delta, seed)
            best = simulator.optimal_routing(network)
            for event, changes in disruptions(network, best, delta, seed).items():
                learned = [response(network.replace(changes=changes), each, seed, 9000) for each in rivals.values()]
                times[event].append([response(best.replace(changes=changes), None, seed, 9000), *learned])
        for event, rows in times.items():
            old, *learned = np.transpose(rows)
            cells = [f"{np.median(each):.3g} ({np.sum(each < old)})" for each in learned]
            row(f"{model} {delta}", event, f"{np.median(old):.3g}", *cells)
            # Where the old routing stays near the best, agents that explore can only draw level with it.
            is_upset = model == "ER" and event != "scattered shift"
            for name, each in zip(rivals, learned, strict=True):
                if is_upset or name == "Marginal cost":
                    target(f"{model} {delta}, {event}: {name} beats the old routing", np.median(each - old) < 0)


if __name__ == "__main__":
    parts = {
        part.__name__: part
        for part in (speed, features, learners, start, intervals, scaling, balancer, learning, disruption)
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*")
    names = parser.parse_args().parts or parts
    if unknown := set(names) - set(parts):
        parser.error(f"unknown part {unknown.pop()!r}; choose from {', '.join(parts)}")
    for name in names:
        parts[name]()
        print()
        publish(name, table[0], table[1:], page=ROOT / "docs" / "queueing.md")
    print("\n" + ("\n  ".join(["Missed:", *missed]) if missed else "All targets met."))
    sys.exit(bool(missed))
