"""Snapshots of a run: each node and arc over equal intervals."""

import numpy as np

from simulator.learning.arcs import lasting_order
from simulator.learning.state import CUSTOM, EXTERNAL
from simulator.queueing import statistics
from simulator.queueing.simulation import Simulation
from simulator.queueing.statistics import Totals, mean

DIMENSIONS = {
    **dict.fromkeys(["response_time", "backlog"], ()),
    **dict.fromkeys(["utilisation", "jobs", "queue", "wait", "throughput"], ("node",)),
    **dict.fromkeys(["reward_above", "reward_below", "reward_absolute"], ("node",)),
    **dict.fromkeys(["probability", "policy", "reward", "rewarded", "open"], ("arc",)),
}


class History:
    """Classes are added up. Their routings are averaged, in proportion to their usual flows."""

    def __init__(self, simulation: Simulation, times: np.ndarray, start: Totals) -> None:
        self._simulation, self.times, self.rows = simulation, times, dict[str, np.ndarray]()
        self._taken, self._last, self._last_learned = 0, start, self._learned()
        network, self._all = simulation.network, simulation.network.with_all_arcs()
        self._keys = self._all.source * network.nodes + self._all.target
        if learners := simulation.learners:
            arcs = learners.arcs[lasting_order(learners)]
            self._owners, lanes = arcs["agent"], learners.agents["lane"][arcs["agent"]].astype(int)
            self._arcs = self._positions(lanes % network.nodes, arcs["target"] % network.nodes)
            self._weights = network.lanes.weights(network.servers).ravel()[lanes] if len(network.classes) > 1 else 1

    def _positions(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._keys, sources.astype(np.int64) * self._all.nodes + targets)

    def take(self, totals: Totals) -> None:
        """Add the snapshot that ends with `totals`."""
        change = statistics.of_classes(statistics.between(self._last, totals), slice(None))
        row = statistics.occupancy(change) | {"backlog": change["unfinished"].sum(), "visits": change["visits"]}
        for name, values in (row | self._routing()).items():
            if name not in self.rows:
                self.rows[name] = np.empty((len(self.times), *values.shape), values.dtype)
            self.rows[name][self._taken] = values
        self._taken, self._last = self._taken + 1, totals

    def close(self) -> None:
        """Add the jobs' times, once all have been followed out."""
        system = self._simulation.system
        firsts = np.searchsorted(self._simulation.ends, [0, *self.times[:-1]], side="right")
        counts, sums = np.add.reduceat(system.responses[:-1], firsts).T
        self.rows["response_time"] = mean(sums, counts)
        self.rows["wait"] = mean(np.add.reduceat(system.waits[:-1], firsts), self.rows.pop("visits"))

    def _learned(self) -> Totals:
        if not (learners := self._simulation.learners):
            return {}
        order = lasting_order(learners)
        by_agent = {name: learners.agents[name].copy() for name in ("above", "below", "absolute")}
        return by_agent | {name: learners.arcs[name][order] for name in ("chance_sum", "reward", "rewarded")}

    def _routing(self) -> dict[str, np.ndarray]:
        network = self._simulation.network
        row = {"probability": network.probability}
        if self._all is not network:
            routing = network.routing_before(self.times[self._taken]).tocoo()
            given, row = self._positions(*routing.coords), {"open": np.zeros(self._all.arcs, bool)}
            row["open"][given], row["probability"] = True, np.bincount(given, routing.data, self._all.arcs)
        return row | (self._choices() if self._simulation.learners else {"policy": row["probability"]})

    def _choices(self) -> dict[str, np.ndarray]:
        learners = self._simulation.learners
        assert learners
        before, self._last_learned = self._last_learned, self._learned()
        change = {name: values - before[name] for name, values in self._last_learned.items()}
        owners, order, settings = self._owners, lasting_order(learners), learners.settings[0]

        def by_arc(values: np.ndarray) -> np.ndarray:
            return np.bincount(self._arcs, values, self._all.arcs)

        weights, chances = self._weights * learners.agents["share"][owners], learners.chances[order]

        def shares(sums: np.ndarray) -> np.ndarray:
            found = mean(sums, np.bincount(owners, sums)[owners])
            return np.where(np.isnan(found), chances, found)

        average = shares(change["chance_sum"])
        if settings["kind"] in (CUSTOM, EXTERNAL):  # their policy shows only in their choices
            chances = learners.chances[order] = shares(change["chance_sum"] * learners.arcs["is_open"][order])
        row = {"probability": by_arc(weights * average), "policy": by_arc(weights * chances)}
        if settings["is_rewarded"]:
            nodes = learners.agents["lane"] % self._all.nodes
            row |= {"reward": by_arc(change["reward"]), "rewarded": by_arc(change["rewarded"]).astype(np.int64)}
            row |= {f"reward_{name}": np.bincount(nodes, change[name]) for name in ("above", "below", "absolute")}
        return row
