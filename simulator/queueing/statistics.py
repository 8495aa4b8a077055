"""From the running totals of a simulation to its measures over a stretch of time (Dahlem 2010, eqs. 3.8-3.12)."""

import numpy as np

from simulator.network import measures
from simulator.network.stability import Stability
from simulator.queueing.state import ENDLESS, SHARING, Features, System

Totals = dict[str, np.ndarray]
"""`time` is a number, `staffed_time` and `up_time` are by node, and the others are by class and node."""

PERCENTILES = (50, 90, 99)
_COMMON = ("time", "staffed_time", "up_time")


def job_time(system: System) -> np.ndarray:
    """Return the time that jobs have spent in each lane so far."""
    lanes = system.lanes
    return lanes["job_time"] + lanes["inside"] * (system.clock["now"] - lanes["updated"])


def read_totals(system: System, features: Features | None) -> Totals:
    """Copy the totals since time 0. Work in progress counts up to now, so differences clip it at both ends."""
    now, lanes, queues = system.clock["now"][0], system.lanes, system.queues
    elapsed = now - lanes["updated"]
    held = lanes["held_time"] + lanes["busy"] * elapsed
    totals = {
        "job_time": job_time(system),
        "held_time": held,
        "work_time": held,
        "blocked_time": 0 * held,
        **{name: lanes[name] for name in ("inside", "visits", "completions", "waited")},
        **{name: system.entries[name] for name in system.entries.dtype.names},
    }
    servers = np.minimum(queues["servers"], ENDLESS)
    common = {"time": now, "staffed_time": now * servers, "up_time": np.full(len(queues), now)}
    if features:
        stations, extra = features.stations, features.lanes
        working = (lanes["busy"] - extra["blocked"]) * stations["share"][lanes["node"]]
        totals["work_time"] = extra["work_time"] + working * elapsed
        holds_server = stations["discipline"][lanes["node"]] != SHARING
        totals["blocked_time"] = (extra["blocked_time"] + extra["blocked"] * elapsed) * holds_server
        on_duty = np.where(stations["discipline"] == SHARING, 0, queues["busy"])
        on_duty, elapsed = np.maximum(on_duty, servers), now - stations["updated"]
        common["staffed_time"] = stations["staffed_time"] + on_duty * elapsed
        common["up_time"] = stations["up_time"] + (queues["pace"] < np.inf) * elapsed
    return {name: np.array(value).reshape(-1, len(queues)) for name, value in totals.items()} | common


def between(start: Totals, end: Totals) -> Totals:
    """Return the change between two readings, and as `unfinished` the jobs inside at the second."""
    return {name: end[name] - start[name] for name in end} | {"unfinished": end["inside"].astype(np.int64)}


def of_classes(change: Totals, rows: slice) -> Totals:
    """Add up some of the classes, which leaves everything by node."""
    return {name: values if name in _COMMON else values[rows].sum(axis=0) for name, values in change.items()}


def occupancy(change: Totals) -> dict[str, np.ndarray]:
    """Measure each node by what needs no following of jobs."""
    return {
        "utilisation": _of_servers(change["work_time"], change),
        "jobs": change["job_time"] / change["time"],
        "queue": np.maximum(change["job_time"] - change["held_time"], 0) / change["time"],
        "throughput": change["completions"] / change["time"],
    }


def node_measures(change: Totals, certain: Stability, rows: slice) -> dict[str, np.ndarray]:
    """Measure each node. A mean over no jobs is NaN."""
    is_growing = _is_growing(change["inside"], change["completions"]) & (not certain.is_complete)
    return occupancy(change) | {
        "wait": mean(change["waited"], change["visits"]),
        "response_time": mean(change["response_time"], change["measured"]),
        "availability": np.minimum(change["up_time"] / change["time"], 1),
        "blocked": _of_servers(change["blocked_time"], change),
        "completions": change["completions"],
        "unfinished": change["unfinished"],
        "overloaded": certain.lanes[rows].any(axis=0) | is_growing,
    }


def summary(change: Totals, bins: np.ndarray, certain: Stability, rows: slice) -> dict[str, float]:
    """Measure the whole network, for the classes in `rows`."""
    change = of_classes(change, rows)
    nodes, total = node_measures(change, certain, rows), {name: values.sum() for name, values in change.items()}
    is_growing = _is_growing(total["inside"], total["departures"]) and not certain.is_complete
    found = measures.summarise(nodes, 1) | {
        "response_time": mean(total["response_time"], total["measured"]),
        "wait": mean(total["wait"], total["measured"]),
        **_percentiles(bins[rows].sum(axis=0)),
        "availability": nodes["availability"].mean(),
        "abandoned": mean(total["abandoned"], total["arrivals"]),
        "lost": mean(total["lost"], total["arrivals"]),
        "finished_response_time": mean(total["departure_time"], total["departures"]),
        **{name: total[name] for name in ("completions", "arrivals", "departures", "unfinished")},
        "backlog_growth": total["inside"] / total["time"],
        "overloaded": nodes["overloaded"].any() or is_growing or (certain.network and not certain.lanes.any()),
    }
    return {name: float(value) for name, value in found.items()}


def mean(total: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Divide, with NaN for a count of 0."""
    return np.divide(total, count, out=np.full(np.shape(total), np.nan), where=count > 0)


def _of_servers(time: np.ndarray, change: Totals) -> np.ndarray:
    """As a share of the servers' time. It is 0 where they are infinite or there were none."""
    is_finite = (change["staffed_time"] > 0) & (change["staffed_time"] < np.sqrt(ENDLESS) * change["time"])
    share = np.divide(time, change["staffed_time"], out=np.zeros(len(time)), where=is_finite)
    return np.where(share > 1 - 1e-12, 1, share)  # against rounding


def _percentiles(bins: np.ndarray) -> dict[str, np.ndarray]:
    """Each is the mean of the times in its bin, and so is exact for a time that many jobs share."""
    counts = np.cumsum(bins[:, 0])
    found = {percent: bins[np.searchsorted(counts, counts[-1] * percent / 100)] for percent in PERCENTILES}
    return {f"response_time_p{percent}": mean(total, count) for percent, (count, total) in found.items()}


def _is_growing(growth: np.ndarray, departures: np.ndarray) -> np.ndarray:
    """Whether arrivals exceed departures by three standard deviations of a queue at exactly full load."""
    return growth > 3 * np.sqrt(np.maximum(growth + 2 * departures, 0))
