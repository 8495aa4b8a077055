"""The record of every visit to a station."""

from typing import TYPE_CHECKING

import numpy as np

from simulator.network import measures
from simulator.network.model import Network
from simulator.network.times import Schedule, Time, Times, mean_of
from simulator.queueing.simulation import MAX_VISITS, Simulation

if TYPE_CHECKING:
    import pandas as pd

OUTCOMES = ("served", "abandoned", "lost", "unfinished")
_MARGIN = 1.01  # many standard deviations of so many arrivals


def check_size(network: Network, until: float) -> None:
    """Refuse at once where the outside arrivals alone are too many. Otherwise the run stops when it has too many."""
    steady = 0 if network.classes or network.changes else network.arrival.sum() * until
    given = [time for jobs in network.classes.values() for time in (jobs.arrival or {}).values()]
    expected = steady + sum(_arrivals_by(until, time) for time in given)
    if expected > _MARGIN * MAX_VISITS:
        raise ValueError(
            f"record=True keeps at most {MAX_VISITS:,} visits, and about {expected:.2g} jobs would arrive; "
            "record a shorter run"
        )


def _arrivals_by(until: float, time: Time | Schedule) -> float:
    if isinstance(time, Schedule):
        return time.accumulated(until)
    return min(until, time.end if isinstance(time, Times) else until) / mean_of(time)


def so_far(simulation: Simulation) -> np.ndarray:
    """Copy the visits. A wait that has not ended counts up to now."""
    assert simulation.features
    clock, jobs = simulation.system.clock[0], simulation.system.jobs[1:]
    visits, waiting = simulation.features.visits[: clock["visits_kept"]].copy(), np.isfinite(jobs["queued"])
    visits["wait"][simulation.features.jobs["visit"][1:][waiting]] += clock["now"] - jobs["queued"][waiting]
    return visits


def table(network: Network, visits: np.ndarray) -> "pd.DataFrame":
    """Label the visits. A time that has not come is NaN."""
    import pandas as pd

    classes, nodes = np.divmod(visits["lane"].astype(int), network.nodes)
    return pd.DataFrame(
        {
            "job": visits["job"],
            "class": pd.Categorical.from_codes(classes, list(network.classes) or ["jobs"]),
            "station": pd.Categorical.from_codes(nodes, measures.node_coordinate(network)),
            **{name: visits[name] for name in ("arrived", "started", "finished", "left", "wait")},
            "outcome": pd.Categorical.from_codes(visits["outcome"].astype(int), OUTCOMES),
        }
    )
