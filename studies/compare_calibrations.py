"""Run or resume the calibrations of Dahlem (2010, chapter 6), and test each one's best settings on fresh seeds.

python studies/compare_calibrations.py [SCENARIO ...] [--nodes 1000] [--workers N]
"""

import numpy as np
from scenarios import SCENARIOS, WPL_FACTORS, Scenario, command_line, named, print_table

import simulator


def compare(scenario: Scenario, nodes: int, workers: int | None) -> dict[str, object]:
    result = scenario.study(nodes).run(scenario.directory(nodes), workers=workers)
    changes = []
    for seed in range(10):
        run = scenario.run(nodes, seed, result.optimum.x)
        uniform = simulator.jackson(run.network).summary
        best = simulator.jackson(simulator.optimal_routing(run.network)).summary
        pairs = [(run.summary, "response_time"), (run.summary, "total_response_time"), (best, "response_time")]
        changes.append([summary[name] / uniform[name] - 1 for summary, name in pairs])
    fresh, total, fixed = np.mean(changes, axis=0)
    error = np.std(changes, axis=0, ddof=1)[0] / np.sqrt(len(changes))
    return {
        "Scenario": scenario.name,
        **{name: f"{result.optimum.x[name]:.2g}" if name in result.optimum.x else "" for name in WPL_FACTORS},
        "R²": f"{result.model.assess().r2:.2f}",
        "Estimate": f"{result.optimum.mean - 1:+.1%}",
        "Fresh runs": f"{fresh:+.1%} ± {100 * error:.1f}",
        "Best fixed": f"{fixed:+.1%}",
        "S": f"{total:+.1%}",
        "S, thesis": "" if scenario.published is None else f"{scenario.published:+.1%}",
    }


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("scenarios", nargs="*", type=named, default=list(SCENARIOS.values()))
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    print_table([compare(scenario, options.nodes, options.workers) for scenario in options.scenarios])
