"""Snapshots of a run: each node and arc over equal intervals."""

import numpy as np

from simulator.learning.agents import Sarsa
from simulator.queueing import statistics
from simulator.queueing.simulation import Simulation
from simulator.queueing.statistics import Totals, mean

DIMENSIONS = {
    **dict.fromkeys(["response_time", "backlog"], ()),
    **dict.fromkeys(["utilisation", "jobs", "queue", "wait", "throughput", "reward_above", "reward_below"], ("node",)),
    **dict.fromkeys(["probability", "policy", "reward", "rewarded"], ("arc",)),
}


class History:
    """Classes are added up. Their routings are averaged, in proportion to their usual flows."""

    def __init__(self, simulation: Simulation, times: np.ndarray, start: Totals) -> None:
        self._simulation, self.times, self.rows = simulation, times, dict[str, np.ndarray]()
        self._taken, self._last, self._last_learned = 0, start, self._learned()
        if learners := simulation.learners:
            network = simulation.network
            lanes, nodes = learners.agents["lane"][learners.arcs["agent"]].astype(int), network.nodes
            ends = lanes % nodes * nodes + learners.arcs["target"] % nodes
            self._arcs = np.searchsorted(network.source * nodes + network.target, ends)
            self._weights = learners.agents["share"][learners.arcs["agent"]]
            if len(network.classes) > 1:
                self._weights = self._weights * network.lanes.weights(network.servers).ravel()[lanes]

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
        by_agent = {name: learners.agents[name].copy() for name in ("decisions", "above", "below")}
        return by_agent | {name: learners.arcs[name].copy() for name in ("chance_sum", "reward", "rewarded")}

    def _routing(self) -> dict[str, np.ndarray]:
        network, learners = self._simulation.network, self._simulation.learners
        if not learners:
            return {"probability": network.probability, "policy": network.probability}
        before, self._last_learned = self._last_learned, self._learned()
        change = {name: values - before[name] for name, values in self._last_learned.items()}
        owners, nodes = learners.arcs["agent"], learners.agents["lane"] % network.nodes

        def by_arc(values: np.ndarray) -> np.ndarray:
            return np.bincount(self._arcs, values, network.arcs)

        average = mean(change["chance_sum"], change["decisions"][owners])
        average = np.where(np.isnan(average), learners.chances, average)
        average /= np.bincount(owners, average)[owners]
        row = {"probability": by_arc(self._weights * average), "policy": by_arc(self._weights * learners.chances)}
        if isinstance(self._simulation.agents, Sarsa):
            row |= {"reward": by_arc(change["reward"]), "rewarded": by_arc(change["rewarded"]).astype(np.int64)}
            row |= {f"reward_{side}": np.bincount(nodes, change[side]) for side in ("above", "below")}
        return row
