"""The scenarios of Dahlem (2010, chapter 6), shared by the scripts that repeat the thesis's experiments."""

import argparse
from dataclasses import dataclass
from pathlib import Path

import rsm
import simulator

UNTIL, WARMUP, BUDGET = 3000, 1000, 200
RESPONSE = "relative_time"  # the mean response time over the exact one of uniform routing on the same network
CAPACITY = "compound"  # the rule behind the thesis's figures

SARSA_FACTORS = {"alpha": rsm.Factor(0.001, 0.1, log=True), "discount": (0.5, 0.9), "momentum": (0.01, 0.5)}
WPL_FACTORS = {**SARSA_FACTORS, "zeta": rsm.Factor(0.001, 0.1, log=True)}


def grow(model: str, nodes: int, seed: int, **options: float | str) -> simulator.Network:
    """Make a "bbv" or an "er" network with about twice as many arcs as nodes."""
    if model == "bbv":
        return simulator.bbv(nodes, seed=seed, **options)
    return simulator.erdos_renyi(nodes, 2 * nodes, seed=seed, **options)


@dataclass(frozen=True)
class Scenario:
    """One calibration, with the change in total response time against uniform routing that the thesis reports."""

    model: str
    delta: float
    policy: str
    shared: bool = False
    published: float | None = None

    @property
    def name(self) -> str:
        return f"{self.model}-{self.delta}-{self.policy}" + "-shared" * self.shared

    def directory(self, nodes: int) -> Path:
        return Path("results", f"thesis-{nodes}", self.name)

    def network(self, nodes: int, seed: int) -> simulator.Network:
        """As in the thesis, BBV is drawn anew from each run's seed and ER is fixed."""
        seed = seed if self.model == "bbv" else 0
        return grow(self.model, nodes, seed, delta_v=self.delta, delta_e=self.delta, capacity=CAPACITY)

    def run(self, nodes: int, seed: int, settings: dict[str, float], snapshots: int = 1) -> simulator.Run:
        policy = simulator.WPL(zeta=settings["zeta"]) if self.policy == "wpl" else simulator.EpsilonGreedy()
        agents = simulator.Sarsa(**{name: settings[name] for name in SARSA_FACTORS}, policy=policy, shared=self.shared)
        network = self.network(nodes, seed)
        return simulator.simulate(network, agents, until=UNTIL, warmup=WARMUP, seed=seed, snapshots=snapshots)

    def study(self, nodes: int) -> rsm.Study:
        def simulate(seed: int, **settings: float) -> dict[str, float]:
            run = self.run(nodes, seed, settings)
            uniform = simulator.jackson(run.network).summary["response_time"]
            return {RESPONSE: run.summary["response_time"] / uniform, **run.summary}

        factors = WPL_FACTORS if self.policy == "wpl" else SARSA_FACTORS
        return rsm.Study(simulate, factors, response=RESPONSE, common_seeds=True, budget=BUDGET, seed=0)


SCENARIOS = {
    scenario.name: scenario
    for scenario in [
        Scenario("bbv", 1.2, "greedy", published=-0.030),
        Scenario("bbv", 1.2, "wpl", published=-0.138),
        Scenario("bbv", 1.2, "greedy", shared=True, published=-0.020),
        Scenario("bbv", 1.2, "wpl", shared=True, published=-0.015),
        Scenario("bbv", 1.8, "greedy", published=-0.125),
        Scenario("bbv", 1.8, "wpl", published=-0.225),
        Scenario("er", 1.2, "greedy", published=-0.16),
        Scenario("er", 1.2, "wpl"),
        Scenario("er", 1.8, "greedy"),
        Scenario("er", 1.8, "wpl", published=0.008),
    ]
}


def command_line(description: str | None) -> argparse.ArgumentParser:
    """Start a script's parser, with the switch for size."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=100, help="size of the networks; the thesis has 1000")
    return parser


def named(name: str) -> Scenario:
    """Look up a scenario for argparse."""
    if name not in SCENARIOS:
        raise argparse.ArgumentTypeError(f"unknown scenario {name!r}; choose from {', '.join(SCENARIOS)}")
    return SCENARIOS[name]


def print_table(rows: list[dict[str, object]]) -> None:
    """Print rows with the same keys as a Markdown table."""
    for cells in [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]:
        print("| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |")
