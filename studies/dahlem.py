"""Repeat the experiments of Dahlem (2010): draw its figures, and print its findings beside ours.

    python studies/dahlem.py [PART ...] [--size small|default|thesis] [--workers N | --scheduler ADDRESS]

Calibrations are stored, and resume. In Python, `main(["dynamics"], client)` takes any dask client.
"""

from collections.abc import Sequence
from typing import NamedTuple

import distributed
from theses import behaviour, calibration, networks
from theses.lab import command_line, open_lab


class Size(NamedTuple):
    """How much to run. The ten scenarios are on `nodes`, and all else on `full_nodes`, with the `full_` counts."""

    nodes: int
    full_nodes: int
    budget: int  # runs in a calibration
    full_budget: int
    seeds: int  # to report on
    full_seeds: int
    scenarios: int = len(calibration.SCENARIOS)


SIZES = {
    "small": Size(nodes=12, full_nodes=80, budget=40, full_budget=40, seeds=2, full_seeds=2, scenarios=2),
    "default": Size(nodes=100, full_nodes=1000, budget=300, full_budget=200, seeds=40, full_seeds=10),
    "thesis": Size(nodes=1000, full_nodes=1000, budget=300, full_budget=200, seeds=40, full_seeds=10),
}
PARTS = ("structure", "sensitivity", "calibration", "dynamics", "as-published")


def main(arguments: Sequence[str] | None = None, client: distributed.Client | None = None) -> None:
    """Run the parts that the command line names, or all."""
    options = command_line(__doc__, PARTS, SIZES).parse_args(arguments)
    size = SIZES[options.size]
    scenarios = list(calibration.SCENARIOS)[: size.scenarios]
    with open_lab(options, "dahlem", client) as lab:
        if "structure" in options.parts:
            networks.shapes(lab, size.full_nodes, size.full_seeds)
        if "sensitivity" in options.parts:
            networks.sensitivity(lab, size.full_nodes, size.full_seeds)
        if "calibration" in options.parts:
            calibration.calibrate(lab, scenarios, size.nodes, size.budget, size.seeds)
        if "dynamics" in options.parts:
            behaviour.follow(lab, scenarios, size.nodes, size.budget, size.seeds)
        if "as-published" in options.parts:
            for scenario in (each for each in calibration.TABLES if each in scenarios):
                calibration.calibrate_as_published(lab, scenario, size.full_nodes, size.full_budget, size.full_seeds)


if __name__ == "__main__":
    main()
