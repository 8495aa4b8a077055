"""Run or resume the calibrations of Dahlem (2010, chapter 6), and test what each one found on fresh seeds.

python studies/compare_calibrations.py [SCENARIO ...] [--nodes 1000] [--workers N] [--seeds N]

Every setting and scenario is tested on the same seeds, so differences are taken in pairs. ± is half a 95% interval.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scenarios import SCENARIOS, WPL_FACTORS, Scenario, command_line, named, print_table
from scipy import stats

import rsm
import simulator

FIRST_SEED = 2**31  # a study's seeds are all below this
MATTERS = 0.1  # the total Sobol index from which a factor is listed


@dataclass(frozen=True)
class Tested:
    """A calibration, and for each fresh seed some changes against uniform routing."""

    result: rsm.Result
    best: np.ndarray  # in the mean response time, at the best settings
    worst: np.ndarray  # at the settings that the model takes for the worst
    fixed: np.ndarray  # under the best fixed routing
    total: np.ndarray  # in the thesis's response, at the best settings


def test(scenario: Scenario, nodes: int, workers: int | None, seeds: int) -> Tested:
    result, changes = scenario.study(nodes).run(scenario.directory(nodes), workers=workers), []
    for seed in range(FIRST_SEED, FIRST_SEED + seeds):
        best, worst = (scenario.run(nodes, seed, setting.x) for setting in (result.optimum, result.worst))
        uniform, fixed = simulator.jackson(best.network), simulator.jackson(simulator.optimal_routing(best.network))
        measures = [(run, "response_time") for run in (best, worst, fixed)] + [(best, "total_response_time")]
        changes.append([run.summary[name] / uniform.summary[name] - 1 for run, name in measures])
    return Tested(result, *np.transpose(changes))


def points(changes: np.ndarray) -> str:
    """A mean in percentage points, with its interval."""
    return f"{100 * changes.mean():+.2f} ± {100 * stats.t.ppf(0.975, len(changes) - 1) * stats.sem(changes):.2f}"


def answer(scenario: Scenario, tested: Tested) -> dict[str, object]:
    optimum = tested.result.optimum
    return {
        "Scenario": scenario.name,
        **{name: f"{optimum.x[name]:.2g}" if name in optimum.x else "" for name in WPL_FACTORS},
        "Gap": f"{100 * optimum.gap:.2f}",
        "Fresh runs": points(tested.best),
        "Best fixed": f"{100 * tested.fixed.mean():+.1f}",
        "S": f"{100 * tested.total.mean():+.1f}",
        "S, thesis": "" if scenario.published is None else f"{100 * scenario.published:+.1f}",
    }


def leading(result: rsm.Result) -> dict[str, float]:
    """The factors' total Sobol indices, the largest first."""
    return result.sobol()["total"].to_series().sort_values(ascending=False).to_dict()


def surface(scenario: Scenario, tested: Tested) -> dict[str, object]:
    model, shape = tested.result.findings.model, tested.result.canonical()
    return {
        "Scenario": scenario.name,
        "Noise shared": f"{model.shared_noise:.0%}",
        "R² (ceiling)": f"{model.r2:.2f} ({model.r2_ceiling:.2f})",
        "Matters": ", ".join(
            f"{name} {share:.0%}" for name, share in leading(tested.result).items() if share > MATTERS
        ),
        "Shape": f"{shape.kind} {shape.probabilities[shape.kind]:.0%}",
        "Eigenvalues": ", ".join(f"{100 * value:z.2f}" for value in shape.eigenvalues),
        "Worst − best": points(tested.worst - tested.best),
    }


def contrasts(found: dict[Scenario, Tested]) -> list[dict[str, object]]:
    """Each scenario against those that differ from it only by a greedy policy, or by nets that are not shared."""
    rows: list[dict[str, object]] = []
    by_name = {scenario.name: tested for scenario, tested in found.items()}
    for scenario, tested in found.items():
        for other in (replace(scenario, policy="greedy").name, replace(scenario, shared=False).name):
            if other != scenario.name and other in by_name:
                difference = points(tested.best - by_name[other].best)
                rows.append({"Scenario": scenario.name, "Against": other, "Difference": difference})
    return rows


def draw(found: dict[Scenario, Tested], path: Path) -> None:
    """Each scenario's surface over the two factors that matter most."""
    rows = (len(found) + 1) // 2
    figure = Figure(figsize=(10, 3.3 * rows), layout="constrained")
    for position, (scenario, tested) in enumerate(found.items(), 1):
        ax = rsm.plot.contour(
            tested.result, *list(leading(tested.result))[:2], ax=figure.add_subplot(rows, 2, position)
        )
        ax.set_title(scenario.name)
    figure.savefig(path, dpi=70)
    print(f"The surfaces are in {path}")


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("scenarios", nargs="*", type=named, default=list(SCENARIOS.values()))
    parser.add_argument("--workers", type=int)
    parser.add_argument("--seeds", type=int, default=40, help="how many fresh ones")
    options = parser.parse_args()
    found = {scenario: test(scenario, options.nodes, options.workers, options.seeds) for scenario in options.scenarios}
    for table in (
        [answer(*pair) for pair in found.items()],
        [surface(*pair) for pair in found.items()],
        contrasts(found),
    ):
        if table:
            print_table(table)
            print()
    draw(found, options.scenarios[0].directory(options.nodes).with_name("surfaces.png"))
