"""From the running totals of a simulation to its measures over a stretch of time (Dahlem 2010, eqs. 3.8-3.12)."""

import numpy as np

from simulator.learning.state import FIXED, SARSA, Learners
from simulator.network import measures
from simulator.network.model import Network
from simulator.queueing.state import System

Totals = dict[str, np.ndarray]

HISTORY_DIMENSIONS = {
    **dict.fromkeys(["response_time", "backlog"], ()),
    **dict.fromkeys(["utilisation", "jobs", "queue", "wait", "throughput", "reward_above", "reward_below"], ("node",)),
    **dict.fromkeys(["probability", "policy", "reward", "rewarded"], ("arc",)),
}


def read_totals(system: System, learners: Learners) -> Totals:
    """Copy the totals since time 0. Work in progress counts up to now, so differences clip it at both ends."""
    clock, queues = system.clock[0], system.queues
    elapsed = clock["now"] - queues["updated"]
    totals = {
        "time": clock["now"],
        "arrivals": clock["arrivals"],
        "job_time": queues["job_time"] + queues["inside"] * elapsed,
        "busy_time": queues["busy_time"] + queues["busy"] * elapsed,
        "started": queues["completions"] + queues["busy"],
        **{name: queues[name] for name in ("inside", "waited", "completions")},
        **{name: system.stations[name] for name in ("response_sum", "finished")},
        **{name: learners.agents[name] for name in ("decisions", "above", "below")},
        **{name: learners.arcs[name] for name in ("chance_sum", "reward", "rewarded")},
    }
    return {name: np.array(value) for name, value in totals.items()}


def node_measures(network: Network, start: Totals, end: Totals) -> dict[str, np.ndarray]:
    """Measure each node between two readings. A mean over no jobs is NaN."""
    change = _difference(start, end)
    return {
        "utilisation": np.minimum(change["busy_time"] / (change["time"] * network.servers), 1),  # against rounding
        "jobs": change["job_time"] / change["time"],
        "queue": np.maximum(change["job_time"] - change["busy_time"], 0) / change["time"],
        "wait": _mean(change["waited"], change["started"]),
        "throughput": change["completions"] / change["time"],
        "response_time": _mean(change["response_sum"], change["finished"]),
        "completions": change["completions"],
        "unfinished": end["inside"].astype(np.int64),
        "overloaded": _is_growing(change["inside"], change["completions"]),
    }


def summary(nodes: dict[str, np.ndarray], start: Totals, end: Totals) -> dict[str, float]:
    """Measure the whole network between two readings, with at least one arrival between them."""
    change = _difference(start, end)
    growth, departures = change["inside"].sum(), change["finished"].sum()
    counts = {
        "finished_response_time": change["response_sum"].sum() / max(departures, 1),
        "completions": change["completions"].sum(),
        "arrivals": change["arrivals"],
        "departures": departures,
        "unfinished": end["inside"].sum(),
        "backlog_growth": growth / change["time"],
        "overloaded": nodes["overloaded"].any() or _is_growing(growth, departures),
    }
    means = measures.summarise(nodes, float(change["arrivals"] / change["time"]))
    return means | {name: float(value) for name, value in counts.items()}


def snapshot(network: Network, learners: Learners, start: Totals, end: Totals) -> dict[str, np.ndarray]:
    """Measure one interval of the history; HISTORY_DIMENSIONS has the shapes."""
    change, nodes = _difference(start, end), node_measures(network, start, end)
    row = {name: nodes[name] for name in ("utilisation", "jobs", "queue", "wait", "throughput")}
    row["response_time"] = _mean(change["job_time"].sum(), change["arrivals"])
    row["backlog"] = end["inside"].sum()
    kind = learners.settings[0]["kind"]
    if kind == FIXED:
        return row | {"probability": network.probability, "policy": network.probability}
    source = network.source
    average = _mean(change["chance_sum"], change["decisions"][source])
    average = np.where(np.isnan(average), learners.chances, average)
    onward = network.forwarding[source]
    row["probability"] = onward * average / np.bincount(source, average)[source]
    row["policy"] = onward * learners.chances
    if kind == SARSA:
        row |= {"reward": change["reward"], "rewarded": change["rewarded"]}
        row |= {"reward_above": change["above"], "reward_below": change["below"]}
    return row


def _difference(start: Totals, end: Totals) -> Totals:
    return {name: end[name] - start[name] for name in end}


def _mean(total: np.ndarray, count: np.ndarray) -> np.ndarray:
    return np.divide(total, count, out=np.full(np.shape(total), np.nan), where=count > 0)


def _is_growing(growth: np.ndarray, departures: np.ndarray) -> np.ndarray:
    """Whether arrivals exceed departures by three standard deviations of a queue at exactly full load."""
    return growth > 3 * np.sqrt(growth + 2 * departures)
