"""A network as a PettingZoo environment, with an agent at each station that has a choice."""

from typing import Any, ClassVar

import numpy as np

from simulator._random import check_seed
from simulator._records import NONE
from simulator.learning.agents import External
from simulator.network.model import Network
from simulator.queueing.run import MAX_JOBS, Measurement, Run

try:
    from gymnasium import spaces
    from pettingzoo import AECEnv
except ImportError:
    raise ImportError(
        "simulator.AgentEnv needs the 'pettingzoo' extra; in a clone, pip install '.[pettingzoo]'"
    ) from None


class AgentEnv(AECEnv):
    """Agents take turns as jobs finish at their stations. The arguments are those of `simulate`.

    Agents are called ``"station_"`` and their station's name. Action k sends the job to ``env.options[agent][k]``, and
    must be allowed by the observation's ``"action_mask"``. Its ``"observation"`` has the job's class, the jobs at the
    agent's station, and those at each of its options, with zeros after the last.

    When a job leaves, each agent that routed it is rewarded as in `Feedback.reward`: minus the time since then. An
    agent's info has the `time` and the number of its present `decision`, and as `feedback` the (decision, reward)
    pairs that have come since its last turn.

    Arrivals stop at `until`. The episode is truncated when the last jobs have left, or at twice that time, and `run`
    is then set.

    Attributes
    ----------
    options : dict
        For each agent, the stations to which it ever has an arc, by number.
    """

    metadata: ClassVar[dict[str, Any]] = {"name": "queueing_network", "render_modes": [], "is_parallelizable": False}

    def __init__(
        self,
        network: Network,
        *,
        until: float,
        warmup: float = 0.0,
        snapshots: int = 20,
        max_jobs: int = MAX_JOBS,
        record: bool = False,
    ) -> None:
        super().__init__()
        if isinstance(warmup, str):
            raise ValueError(f"warmup must be a time, got {warmup!r}; an environment cannot make a trial run")
        self.network, self.render_mode, self._seeds = network, None, np.random.default_rng()
        self._settings = {
            "until": until,
            "warmup": warmup,
            "snapshots": snapshots,
            "max_jobs": max_jobs,
            "record": record,
        }
        self._begin(0)
        arcs, learners = network.with_all_arcs(), self._learners
        choosers = learners.agents["lane"][learners.arcs["agent"][learners.numbers > 0]] % network.nodes
        self._names = {node: f"station_{network.names[node]}" for node in np.unique(choosers).tolist()}
        if not self._names:
            raise ValueError("no station of this network has a choice of arcs, so there is nothing to decide")
        self._nodes = {name: node for node, name in self._names.items()}
        self.possible_agents = list(self._nodes)
        self.options = {
            name: arcs.target[slice(*arcs.first_arc[node : node + 2])] for name, node in self._nodes.items()
        }
        self._actions = max(map(len, self.options.values()))
        self.action_spaces = {name: spaces.Discrete(self._actions) for name in self._nodes}
        self.observation_spaces = {
            name: spaces.Dict(
                observation=spaces.Box(0, max(max_jobs, len(network.classes)), (2 + self._actions,), np.float32),
                action_mask=spaces.Box(0, 1, (self._actions,), np.int8),
            )
            for name in self._nodes
        }

    @property
    def run(self) -> Run:
        """What the episode measured, once it has ended."""
        if self._measurement.run is None:
            raise ValueError("the episode has not ended; step until the agents are truncated")
        return self._measurement.run

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        """Start an episode. A seed gives the same jobs as it does in `simulate`, and fixes the later episodes too."""
        if seed is not None:
            self._seeds = np.random.default_rng(check_seed(seed))
        self._begin(int(self._seeds.integers(2**63)) if seed is None else seed)
        self.agents, self._decisions, self._paid = list(self._nodes), 0, set[str]()
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0.0), dict.fromkeys(self.agents, 0.0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos: dict[str, dict[str, Any]] = {name: {"feedback": []} for name in self.agents}
        self._go_on()
        if self._measurement.run:
            raise ValueError(f"no job needed a decision by until={self._settings['until']:g}; run for longer")

    def observe(self, agent: str) -> dict[str, np.ndarray]:
        """Return an agent's view. Out of its turn it holds no job, so its class is 0 and its mask is empty."""
        jobs, options = self._measurement.simulation.system.queues["inside"], self.options[agent]
        view, mask = np.zeros(2 + self._actions, np.float32), np.zeros(self._actions, np.int8)
        view[1], view[2 : 2 + len(options)] = jobs[self._nodes[agent]], jobs[options]
        if agent == self.agent_selection:
            view[0], mask[self._allowed] = self._job_class, 1
        return {"observation": view, "action_mask": mask}

    def step(self, action: Any) -> None:
        """Send the present agent's job, and run to the next decision."""
        if not getattr(self, "agents", None):
            raise ValueError("no episode is under way; call reset first")
        agent, learners = self.agent_selection, self._learners
        if self.truncations[agent]:
            self._was_dead_step(action)
            return
        if not self.action_spaces[agent].contains(action) or action not in self._allowed:
            raise ValueError(f"{agent} can now take the actions {self._allowed}, got {action!r}; see its action_mask")
        learners.settings["answer"] = self._allowed.index(action)
        learners.notes[learners.settings["free_hop"][0]] = self._decisions
        self._decisions += 1
        self._cumulative_rewards[agent], self.infos[agent] = 0.0, {"feedback": []}
        self._go_on()

    @property
    def _learners(self) -> Any:
        return self._measurement.simulation.learners

    def _begin(self, seed: int) -> None:
        self._measurement = Measurement(self.network, External(is_rewarded=True), seed=seed, **self._settings)  # type: ignore[arg-type]
        self._questions = self._measurement.questions()

    def _go_on(self) -> None:
        """Run to the next decision, or to the end."""
        is_asking, learners = next(self._questions, False) is None, self._learners
        self._pay()
        self._job_class, self._allowed = 0, list[int]()
        if not is_asking:
            self.truncations, self.agent_selection = dict.fromkeys(self.agents, True), self.agents[0]
            return
        asker = learners.agents[learners.settings["asker"][0]]
        self._job_class, node = divmod(int(asker["lane"]), self.network.nodes)
        agent = self.agent_selection = self._names[node]
        targets = learners.options[asker["first_arc"] :][: asker["degree"]]
        self._allowed = np.searchsorted(self.options[agent], targets).tolist()
        now = float(self._measurement.simulation.system.clock["now"][0])
        self.infos[agent] |= {"time": now, "decision": self._decisions}

    def _pay(self) -> None:
        """Hand out the rewards of the jobs that have left, and free their hops."""
        learners, settings = self._learners, self._learners.settings[0]
        self.rewards |= dict.fromkeys(
            self._paid, 0.0
        )  # only those, so that a step's cost does not grow with the agents
        self._paid = set()
        while (taken := int(settings["rewarded_hop"])) != NONE:
            hop = learners.hops[taken]
            lane = learners.agents["lane"][learners.arcs["agent"][hop["arc"]]]
            agent, reward = self._names[int(lane) % self.network.nodes], float(hop["time"])
            self.rewards[agent] += reward
            self.infos[agent]["feedback"].append((int(learners.notes[taken, 0]), reward))
            self._paid.add(agent)
            settings["rewarded_hop"], hop["next"], settings["free_hop"] = hop["next"], settings["free_hop"], taken
        for agent in self._paid:
            self._cumulative_rewards[agent] += self.rewards[agent]
