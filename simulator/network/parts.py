"""The stations and the classes of job from which `Network.build` makes a network."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from simulator import _checks
from simulator.network.arrays import MAX_SERVERS
from simulator.network.times import Schedule, Times, checked_time

DISCIPLINES = ("fifo", "lifo", "random", "sharing")
MAX_POPULATION = 1_000_000


@dataclass(frozen=True)
class Station:
    """Servers and the queue before them.

    Parameters
    ----------
    servers : int, math.inf or Schedule
        A server whose shift ends finishes its job first.
    room : int, optional
        Places to wait in. The default has no limit.
    when_full : {"block", "lose"}
        What becomes of a job from another station that finds no place: it stays on its server there, or it is lost.
        A job from outside is always lost.
    discipline : {"fifo", "lifo", "random", "sharing"}
        The order of service among jobs of one priority. With "sharing" all are served at once, whatever their priority.
    preempt : bool
        An arriving job interrupts one that it would be served before. That one later resumes where it stopped.
        A job that can interrupt a less urgent one is let in even if the station is full.
    failure, repair : float
        Rates at which the whole station breaks down, busy or not, and is repaired.
    """

    servers: Any = 1
    room: int | None = None
    when_full: str = "block"
    discipline: str = "fifo"
    preempt: bool = False
    failure: float = 0.0
    repair: float = 0.0

    def __post_init__(self) -> None:
        if isinstance(self.servers, Schedule):
            for count in self.servers.values:
                _checks.whole("servers", count, 0, MAX_SERVERS)
        elif self.servers != math.inf:
            vars(self)["servers"] = _checks.whole("servers", self.servers, 1, MAX_SERVERS)
        if self.room not in (None, math.inf):
            _checks.whole("room", self.room, 0)
        _checks.choice("when_full", self.when_full, ("block", "lose"))
        _checks.choice("discipline", self.discipline, DISCIPLINES)
        if self.preempt not in (True, False):
            raise ValueError(f"preempt must be True or False, got {self.preempt!r}; pass one of those")
        if self.preempt and self.discipline == "sharing":
            raise ValueError("a station that shares its servers has nobody to pre-empt; leave preempt out")
        fails = _checks.number("failure", self.failure, 0) > 0
        _checks.number("repair", self.repair, 0, ends="(]" if fails else "[]")

    @property
    def places(self) -> float:
        """The room, which is infinite if there is no limit."""
        return math.inf if self.room is None else self.room

    @property
    def most_servers(self) -> float:
        """On the largest shift."""
        return max(self.servers.values) if isinstance(self.servers, Schedule) else self.servers


@dataclass(frozen=True, kw_only=True)
class JobClass:
    """Jobs that arrive, are served and move on alike. Mappings are by station.

    A time is the rate of an exponential, a frozen scipy distribution, or an array that is replayed again and again.

    Parameters
    ----------
    arrival : mapping, optional
        The time between jobs from outside, or a `Schedule` of their rate. An array ends with ``math.inf``.
    population : mapping, optional
        Closes the class: the jobs at each station at time 0. A cycle ends when a job returns to the first of these
        stations, as it does when it would leave.
    service : mapping
        The time of a service.
    routing : mapping of mappings, optional
        From each station, the chance of each next one. What is lacking of 1 leaves.
    priority : float
        A lower one goes first.
    patience : time or mapping, optional
        How long a job waits at a station for its service to start, before it leaves the network.
    """

    arrival: Any = None
    population: Any = None
    service: Any
    routing: Any = None
    priority: float = 0
    patience: Any = None

    def __post_init__(self) -> None:
        if bool(self.arrival is None) == (self.population is None):
            raise ValueError("a JobClass needs either arrival= or population=; give one of them")
        _checks.number("priority", self.priority, -math.inf)
        service = _by_station("service", self.service, checked_time)
        if self.patience is None or isinstance(self.patience, Mapping):
            patience = _by_station("patience", self.patience, _patience)
        else:
            patience = dict.fromkeys(service, _patience("patience", self.patience))
        vars(self).update(
            arrival=_by_station("arrival", self.arrival, _arrival) or None,
            population=_by_station("population", self.population, _population) or None,
            service=service,
            routing=_by_station("routing", self.routing, lambda what, row: _by_station(what, row, _chance)),
            patience={station: time for station, time in patience.items() if time != 0},
        )
        if not (self.arrival or sum((self.population or {}).values())):
            raise ValueError("the JobClass has no jobs; name a station in arrival=, or give a population above 0")

    def __hash__(self) -> int:
        return hash((frozenset(self.service.items()), self.priority))


def _by_station(what: str, given: Any, check: Callable[[str, Any], Any]) -> dict[Hashable, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise ValueError(f"{what} must be a mapping by station, got {given!r:.80}; write {{'desk': ...}}")
    return {station: check(f"{what} at {station!r}", value) for station, value in (given or {}).items()}


def _arrival(what: str, given: Any) -> Any:
    time = given if isinstance(given, Schedule) else checked_time(what, given, may_never_end=True)
    if isinstance(time, Times) and np.isinf(np.frombuffer(time.table)[:-1]).any():
        raise ValueError(f"{what}: an infinite gap ends the arrivals, so it must come last; drop what follows it")
    if isinstance(time, Times) and not time.mean > 0:
        raise ValueError(f"{what}: every time between arrivals is 0, so the clock would never move; give some length")
    return time


def _patience(what: str, given: Any) -> Any:
    return checked_time(what, given, may_never_end=True)


def _population(what: str, given: Any) -> int:
    return _checks.whole(what, given, 0, MAX_POPULATION)


def _chance(what: str, given: Any) -> float:
    return _checks.number(what, given, 0, 1 + 1e-9)
