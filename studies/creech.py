"""Repeat the experiments of Creech's thesis: draw its figures, and print its findings beside ours.

    python studies/creech.py [PART ...] [--size small|default] [--defaults] [--workers N | --scheduler ADDRESS]

Every learner and baseline is calibrated first; calibrations are stored, and resume. Figures in tables are for the last
tenth of the episodes. In Python, `main(["sensors"], client)` takes any dask client.
"""

from collections.abc import Sequence

import distributed
from theses import sensors, tasks
from theses.allocators import Trials
from theses.lab import command_line, open_lab

SIZES = {"small": (3, 30), "default": (100, 600)}  # seeds to report on, and runs in a calibration
PARTS = {"tasks": tasks.allocate_tasks, "resources": tasks.share_resources, "sensors": sensors.sense}


def main(arguments: Sequence[str] | None = None, client: distributed.Client | None = None) -> None:
    """Run the parts that the command line names, or all."""
    parser = command_line(__doc__, PARTS, SIZES)
    parser.add_argument("--defaults", action="store_true", help="use the default settings, and calibrate nothing")
    options = parser.parse_args(arguments)
    seeds, budget = SIZES[options.size]
    with open_lab(options, "creech-defaults" if options.defaults else "creech", client) as lab:
        for name in options.parts:
            PARTS[name](Trials(lab, seeds, 0 if options.defaults else budget))


if __name__ == "__main__":
    main()
