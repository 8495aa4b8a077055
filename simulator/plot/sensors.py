"""A map of a sensor network."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle

from simulator.allocation import Run
from simulator.plot._canvas import VERMILION, axes


def sensor_field(run: Run, *, ax: Axes | None = None) -> Axes:
    """Draw the sensors, their batteries, and the last path that each task took.

    A solid line follows the task from the sink to its executor. A dotted one goes on to the demand point, which is
    covered if the executor is inside its disc. A sensor's area grows with the number of measurements it has taken.

    Parameters
    ----------
    run : simulator.allocation.Run
        A run of a `SensorNetwork`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if not isinstance(run, Run) or "path" not in run.nodes:
        raise ValueError(
            f"this {type(run).__name__} is not a run of a sensor network; pass what "
            "allocation.simulate(SensorNetwork(…), …) returns"
        )
    ax = axes(ax, (6, 5.8))
    field = run.nodes
    positions = np.column_stack([field["x"], field["y"]])
    demand = np.column_stack([field["demand_x"], field["demand_y"]])
    paths = [positions[path[path >= 0]] for path in field["path"].values]
    gaps = [(path[-1], point) for path, point in zip(paths, demand, strict=True) if len(path) > 1]

    for point in demand:
        ax.add_patch(Circle(point, field["max_range"].item(), color=VERMILION, alpha=0.05, linewidth=0, zorder=0))
    ax.add_collection(LineCollection(paths, colors="0.45", linewidths=1.2, alpha=0.6, zorder=1, label="task path"))
    ax.add_collection(
        LineCollection(gaps, colors=VERMILION, linewidths=1, linestyles=":", zorder=1, label="measured for")
    )
    ax.scatter(demand[:, 0], demand[:, 1], marker="*", s=90, color=VERMILION, zorder=3, label="demand point")
    is_sink = field["is_sink"].values
    ax.scatter(positions[is_sink, 0], positions[is_sink, 1], marker="s", s=70, color="black", zorder=3, label="sink")

    sensors, failed = field.isel(node=~is_sink), field["failed"].values[~is_sink]
    working = sensors.isel(node=~failed)
    areas = (20 + 160 * working["executed"] / max(int(sensors["executed"].max()), 1)) * min(
        1, (50 / len(failed)) ** 0.5
    )
    dots = ax.scatter(
        working["x"], working["y"], s=areas, c=working["charge"], cmap="cividis", vmin=0, vmax=1, zorder=2
    )
    dots.set(edgecolor="black", linewidth=0.5)
    ax.scatter([], [], color="white", edgecolor="black", linewidth=0.5, label="sensor")
    if failed.any():
        ax.scatter(
            sensors["x"][failed], sensors["y"][failed], marker="x", color="black", zorder=2, label="failed sensor"
        )

    ax.figure.colorbar(dots, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label="battery charge")
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.06), ncols=3, frameon=False, fontsize="small")
    ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), aspect="equal")
    return ax
