"""A network as a Gymnasium environment, with one step for each routing decision."""

from typing import Any, ClassVar

import numpy as np

from simulator import _checks
from simulator.learning.agents import External
from simulator.network.model import Network
from simulator.queueing.run import MAX_JOBS, checked_run
from simulator.queueing.simulation import Simulation
from simulator.queueing.statistics import job_time

try:
    import gymnasium
    from gymnasium import spaces
except ImportError:
    raise ImportError("simulator.Env needs the 'gymnasium' extra; in a clone, pip install '.[gymnasium]'") from None


class Env(gymnasium.Env):
    """An episode runs the network from empty to time `until`, and is then truncated.

    An observation has the `station` at which a job has just been served, its `job_class`, and the `jobs` at each
    station. The action is a position in ``info["options"]``, the stations to which that job may go. That has an entry
    for every action, and ``info["action_mask"]`` marks those that are arcs of their own: the others, past the
    station's last arc or for an arc that is closed, wrap round to an open one. The reward is minus the time that all
    jobs spend inside until the next decision, less `penalty` for each that is lost or gives up.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": []}  # type: ignore[misc]

    def __init__(self, network: Network, *, until: float, penalty: float = 0.0, max_jobs: int = MAX_JOBS) -> None:
        self.network, self._until = network, checked_run(network, until, 0)
        self._penalty, self._max_jobs = _checks.number("penalty", penalty, 0), _checks.whole("max_jobs", max_jobs, 1)
        self._begin(0)
        if (most := len(self._learners.values)) < 2:
            raise ValueError("no station of this network has a choice of arcs, so there is nothing to decide")
        self.action_space = spaces.Discrete(most)
        self.observation_space = spaces.Dict(
            station=spaces.Discrete(network.nodes),
            job_class=spaces.Discrete(len(network.classes) or 1),
            jobs=spaces.Box(0, self._max_jobs, (network.nodes,), np.int64),
        )

    def _begin(self, seed: int) -> None:
        self._simulation = Simulation(
            self.network, External(is_rewarded=False), seed, np.array([self._until]), max_jobs=self._max_jobs
        )
        self._questions, self._cost, self._is_asking = self._simulation.questions(self._until), 0.0, False

    @property
    def _learners(self) -> Any:
        return self._simulation.learners

    def _look(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Run to the next decision."""
        self._is_asking = next(self._questions, False) is None
        system, agent = self._simulation.system, self._learners.agents[self._learners.settings["asker"][0]]
        job_class, station = divmod(np.int64(agent["lane"]), self.network.nodes)
        block, actions = slice(agent["first_arc"], agent["first_arc"] + agent["degree"]), len(self._learners.values)
        numbers, self._mask = self._learners.numbers[block], np.zeros(actions, np.int8)
        self._answers = np.arange(actions) % max(len(numbers), 1)
        self._answers[numbers], self._mask[numbers] = np.arange(len(numbers)), 1
        options = self._learners.options.take(block.start + self._answers, mode="clip")  # the last step has no question
        observation = {"station": station, "job_class": job_class, "jobs": system.queues["inside"].astype(np.int64)}
        return observation, {
            "time": float(system.clock["now"][0]),
            "options": options,
            "action_mask": self._mask.copy(),
        }

    def action_masks(self) -> np.ndarray:
        """Return the present action mask, as the MaskablePPO of sb3-contrib asks for it."""
        return self._mask.astype(bool)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict[str, Any], dict[str, Any]]:
        """Start an episode. A seed gives the same jobs as it does in `simulate`."""
        super().reset(seed=seed)
        self._begin(int(self.np_random.integers(2**63)) if seed is None else seed)
        found = self._look()
        if not self._is_asking:
            raise ValueError(f"no job needed a decision by until={self._until:g}; run for longer")
        return found

    def step(self, action: Any) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        """Send the job, and run to the next decision."""
        if not self._is_asking:
            raise gymnasium.error.ResetNeeded("no episode is under way; call reset first")
        if not self.action_space.contains(action):
            raise ValueError(f"the action must be in {self.action_space}, got {action!r}")
        self._learners.settings["answer"] = self._answers[action]
        observation, info = self._look()
        system = self._simulation.system
        unserved = system.entries["lost"].sum() + system.entries["abandoned"].sum()
        before, self._cost = self._cost, float(job_time(system).sum() + self._penalty * unserved)
        return observation, before - self._cost, False, not self._is_asking, info
