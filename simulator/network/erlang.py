"""The exact steady state of one station with finite room, impatient jobs, or both: Erlang's models A, B and C."""

from dataclasses import dataclass, field

import numpy as np

from simulator import _checks
from simulator.network import measures
from simulator.network.exact import SteadyState, require_exponential
from simulator.network.model import Network

_MOST_STATES = 10_000_000
_NEGLIGIBLE = 50.0  # in the log of a chance, against the likeliest state's


@dataclass(frozen=True, eq=False)
class ErlangState(SteadyState):
    """What `erlang` found."""

    _chances: np.ndarray = field(repr=False)  # of each number of jobs with which there is still a place
    _rates: tuple[int, float, float] = field(repr=False)  # the servers, and the rates of service and of giving up

    def served_within(self, wait: float) -> float:
        """Return the share of all arrivals whose service starts within `wait`, first come, first served.

        A job that finds k others waiting would wait for k + 1 exponential steps, at rates cμ + jθ. Its own patience
        adds θ to each, and their sum then has a beta distribution in 1 − exp(−θt) (Riordan 1962).
        """
        from scipy import special

        wait, (servers, service, giving_up) = _checks.number("wait", wait, 0), self._rates
        capacity, steps = servers * service, np.arange(1, len(self._chances[servers:]) + 1)
        if giving_up:
            in_time = special.betainc(steps, capacity / giving_up + 1, -np.expm1(-giving_up * wait))
        else:
            in_time = special.gammainc(steps, capacity * wait)
        stays = capacity / (capacity + steps * giving_up)
        return float(self._chances[:servers].sum() + self._chances[servers:] @ (stays * in_time))


def erlang(network: Network) -> ErlangState:
    """Solve a network of one station and one class, with exponential times, as a birth and death process."""
    require_exponential(network, "erlang")
    if network.nodes > 1 or len(network.classes) > 1 or network.probability.any() or network.lanes.population.any():
        raise ValueError("erlang solves one station with one open class and no routing; see jackson, mva or simulate")
    jobs, station = next(iter(network.classes.values()), None), next(iter(network.stations.values()), None)
    if station and (station.discipline == "sharing" or station.servers == np.inf):
        raise ValueError(
            "erlang needs servers for which jobs wait, not shared or infinite ones; use jackson or simulate"
        )
    arrival, service, servers = network.arrival[0], network.service[0], int(network.servers[0])
    giving_up, room = sum(jobs.patience.values()) if jobs else 0.0, station.places if station else np.inf
    if not arrival or (room == np.inf and not giving_up and arrival >= servers * service):
        raise ValueError(
            f"the station gets {arrival:.6g} jobs per unit time and can serve {servers * service:.6g}, so there is no "
            "steady state to measure; change a rate, or give it finite room"
        )
    chances = _chances(arrival, service, servers, giving_up, servers + room)
    counts = np.arange(len(chances))
    busy, queue = chances @ np.minimum(counts, servers), chances @ np.maximum(counts - servers, 0)
    lost = chances[-1] if counts[-1] == servers + room else 0.0
    let_in = arrival * chances[:-1].sum()
    nodes = {
        "utilisation": busy / servers,
        "jobs": busy + queue,
        "queue": queue,
        "wait": queue / let_in,
        "throughput": busy * service,
        "response_time": (busy + queue) / let_in,
    }
    arrays = {name: np.array([value]) for name, value in nodes.items()}
    summary = measures.summarise(arrays, let_in) | {
        "abandoned": float(queue * giving_up / arrival),
        "lost": float(lost),
    }
    return ErlangState(summary, network, arrays, chances[:-1], (servers, service, giving_up))


def _chances(arrival: float, service: float, servers: int, giving_up: float, most_jobs: float) -> np.ndarray:
    """Of each number of jobs, as far as any matters."""
    for size in np.geomspace(1000, _MOST_STATES, 5):
        counts = np.arange(1, min(size, most_jobs) + 1)
        leaving = np.minimum(counts, servers) * service + np.maximum(counts - servers, 0) * giving_up
        logs = np.append(0, np.cumsum(np.log(arrival / leaving)))
        if counts[-1] == most_jobs or logs[-1] < logs.max() - _NEGLIGIBLE:
            weights = np.exp(logs - logs.max())
            return weights / weights.sum()
    raise ValueError(f"the station may hold more than {_MOST_STATES:,} jobs; give it less room or less load")
