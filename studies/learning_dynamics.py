"""Follow the agents over one run of each scenario, at its calibrated settings (Dahlem 2010, chapter 7).

python studies/learning_dynamics.py [SCENARIO ...] [--nodes 1000]

It reads the calibrations that compare_calibrations.py makes, prints means after the warm-up, and saves the curves.
"""

import itertools

import matplotlib.pyplot as plt
import xarray as xr
from scenarios import SCENARIOS, WARMUP, command_line, named, print_table

import rsm
import simulator
from simulator import dynamics


def measure(run: simulator.Run) -> xr.Dataset:
    expertness, backbone = dynamics.expertness(run), dynamics.backbone_history(run)
    measures = {
        "Response time": run.history.response_time,
        "Distance from uniform": dynamics.distance_from_uniform(run),
        "Positive expertness": expertness.positive,
        "Negative expertness": expertness.negative,
        "Regret": dynamics.regret(run),
        "Incentive to deviate": dynamics.incentive_to_deviate(run),
        "s̄": backbone.local_control,
        "η′": backbone.global_concentration,
    }
    return xr.Dataset(measures).mean("node")


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("scenarios", nargs="*", type=named, default=list(SCENARIOS.values()))
    options = parser.parse_args()
    for scenario in options.scenarios:
        if not scenario.directory(options.nodes).exists():
            parser.error(f"first run: python studies/compare_calibrations.py {scenario.name} --nodes {options.nodes}")

    rows = []
    plt.style.use("tableau-colorblind10")
    for (model, delta), group in itertools.groupby(options.scenarios, lambda each: (each.model, each.delta)):
        figure, panels = plt.subplots(2, 4, figsize=(14, 6), layout="constrained", sharex=True)
        for scenario in group:
            directory = scenario.directory(options.nodes)
            curves = measure(scenario.run(options.nodes, 0, rsm.load(directory).optimum.x, snapshots=30))
            means = curves.where(curves.time > WARMUP).mean()
            rows.append({"Scenario": scenario.name, **{name: float(value) for name, value in means.items()}})
            for panel, (name, curve) in zip(panels.flat, curves.items(), strict=True):
                panel.plot(curves.time, curve, label=scenario.name)
                panel.set_title(name)
        panels[0, 0].legend(frameon=False)
        figure.supxlabel("time")
        figure.savefig(directory.parent / f"dynamics-{model}-{delta}.png")
    print_table(rows)
    print(f"\nThe curves are in {directory.parent}/dynamics-*.png")
