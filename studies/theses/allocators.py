"""The learners of Creech's thesis and their baselines: calibrating each with the same budget, and running them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import rsm
from simulator import allocation
from theses.lab import ROUND_SIZE, Lab, fresh_seeds, gain, print_table

_SEEDS_PER_TASK = 20  # a run takes milliseconds, less than dask needs to hand one out
_ALPHA = {"alpha": rsm.Factor(0.02, 1, log=True)}
_LEARNING = _ALPHA | {"discount": (0, 1)}
_COOLING = _LEARNING | {"temperature": rsm.Factor(0.1, 30, log=True)}
_SHARING = {"alpha": rsm.Factor(0.003, 1, log=True), "trace_decay": (0, 0.95)}
_ROUTING = _ALPHA | {"epsilon": rsm.Factor(0.0001, 0.5, log=True)}
_RESOURCES = {"resource_alpha": rsm.Factor(0.003, 1, log=True)}

LEARNERS = {  # by the system that they are calibrated in: the default agents, and their factors
    "tasks/stable": {
        "ATA-RIA": (allocation.AtaRia(), _LEARNING | {"epsilon": rsm.Factor(0.005, 1, log=True)}),
        "Boltzmann": (allocation.Boltzmann(), _COOLING),
        "Boltzmann with N-Prune": (allocation.Boltzmann(n_prune=True), _COOLING),
        "Resetting": (allocation.Resetting(), _LEARNING | {"temperature": rsm.Factor(0.0001, 0.1, log=True)}),
    },
    "resources/single-child": {
        "MG-RAO": (allocation.MgRao(), _SHARING),
        "MG-RAO with one group": (allocation.MgRao(groups=1), _SHARING),
    },
    "sensors/stable": {
        "HTAO": (allocation.Htao(), _ROUTING | {"discount": (0, 1)} | _RESOURCES),
        "Q-routing": (allocation.QRouting(), _ROUTING),
        "Q-routing with MG-RAO": (allocation.QRouting(resources=allocation.MgRao(alpha=0.03)), _ROUTING | _RESOURCES),
    },
}


def _with(agents: Any, resource_alpha: float | None = None, **settings: float) -> Any:
    if resource_alpha is not None:
        agents = replace(agents, resources=allocation.MgRao(alpha=resource_alpha))
    if isinstance(agents, allocation.Htao):
        return replace(agents, tasks=replace(agents.tasks, **settings))
    return replace(agents, **settings)


def _scorer(name: str, agents: Any) -> Callable[..., float]:
    """Make a study's simulator: the utility, or where an optimum is known the percentage above that."""
    system = allocation.SYSTEMS[name]

    def simulate(seed: int, **settings: float) -> float:
        episodes = 1000 if isinstance(system, allocation.SensorNetwork) else 100
        utility = allocation.simulate(system, _with(agents, **settings), episodes=episodes, seed=seed).summary[
            "utility"
        ]
        if isinstance(system, allocation.SensorNetwork):
            return utility
        return gain(
            utility, allocation.simulate(system, allocation.Optimal(), episodes=100, seed=seed).summary["utility"]
        )

    return simulate


def _measure(system: Any, agents: Any, episodes: int, seeds: range) -> list[dict[str, Any]]:
    runs = (allocation.simulate(system, agents, episodes=episodes, seed=seed) for seed in seeds)
    return [{name: values.values for name, values in run.history.items()} | {"summary": run.summary} for run in runs]


@dataclass(frozen=True)
class Trials:
    """Runs on the same fresh seeds, and so in the same worlds. With a `budget` of 0 the agents keep their defaults."""

    lab: Lab
    seeds: int
    budget: int
    _made: dict[Any, list[dict[str, Any]]] = field(default_factory=dict)

    def learners(self, system: str) -> dict[str, Any]:
        """Run or resume the calibrations in one system, print the best settings, and return the agents."""
        found, rows = {name: agents for name, (agents, _) in LEARNERS[system].items()}, []
        for name, (agents, factors) in LEARNERS[system].items() if self.budget else ():
            options = {"goal": "maximize", "common_seeds": True, "budget": self.budget, "round_size": 2 * ROUND_SIZE}
            study = rsm.Study(_scorer(system, agents), factors, seed=0, **options)
            best = self.lab.run(study, name.lower().replace(" ", "-")).optimum.x
            found[name] = _with(agents, **best)
            rows.append(
                {"Learner": name, "Best settings": ", ".join(f"{key} {value:.2g}" for key, value in best.items())}
            )
        print_table(f"Calibrations in {system}, of {self.budget:,} runs each", rows)
        return found

    def curves(self, system: Any, agents: Any, measure: str = "utility", episodes: int = 100) -> np.ndarray:
        """Return a measure in each episode, shape (seeds, episodes). The system may be given by name."""
        return np.array([run[measure] for run in self._runs(system, agents, episodes)])

    def final(self, system: Any, agents: Any, measure: str = "utility", episodes: int = 100) -> np.ndarray:
        """Return an entry of each run's summary, which covers the last tenth of its episodes."""
        return np.array([run["summary"][measure] for run in self._runs(system, agents, episodes)])

    def _runs(self, system: Any, agents: Any, episodes: int) -> list[dict[str, Any]]:
        key = allocation.SYSTEMS.get(system, system), agents, episodes
        if key not in self._made:
            seeds = fresh_seeds(self.seeds)
            batches = [seeds[first : first + _SEEDS_PER_TASK] for first in range(0, len(seeds), _SEEDS_PER_TASK)]
            self._made[key] = [run for runs in self.lab.map(functools.partial(_measure, *key), batches) for run in runs]
        return self._made[key]
