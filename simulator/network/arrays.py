"""The arrays from which a network is made, checked."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from simulator import _checks
from simulator.network import graph

DISTRIBUTIONS = ("exponential", "fixed", "gamma", "lognormal")
MAX_SERVERS = 10_000_000
ROUNDING = 1e-9  # a row of routing this close to 1 is taken to sum to 1


@dataclass(frozen=True, eq=False)
class Change:
    """New rates or arcs from time `at` on: a shift in load, a planned breakdown, or a station that joins or leaves.

    Parameters
    ----------
    at : float
        When the change takes effect.
    arrival, service : float or array_like, shape (nodes,), optional
        The new rates; what is left out stays as it was. A service rate of 0 stops the node until a later change.
        Jobs in service keep the work already done.
    routing : array_like or sparse array, shape (nodes, nodes), optional
        The whole new routing, as for `Network`. Arcs that it lacks close, to agents too. Jobs stay where they are, and
        go on by the routing in force when their service ends.
    """

    at: float
    _: KW_ONLY
    arrival: Any = None
    service: Any = None
    routing: Any = None

    @property
    def arrays(self) -> tuple[Any, ...]:
        """All that a checked change holds; None for what it leaves out."""
        arcs = () if self.routing is None else (self.routing.indptr, self.routing.indices, self.routing.data)
        return self.arrival, self.service, *arcs


def refuse(bad: np.ndarray, names: Sequence[Hashable], values: np.ndarray, what: str, rule: str, way: str) -> None:
    if bad.any():
        node = int(np.argmax(bad))
        raise ValueError(f"node {names[node]!r}: the {what} {rule}, got {values[node].item()!r}; {way}")


def square_matrix(routing: Any) -> sparse.csr_array:
    try:
        matrix = routing if sparse.issparse(routing) else np.asarray(routing, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"routing must be a matrix of numbers ({error}); give one row for each node") from None
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.shape[0] == 0:
        raise ValueError(f"routing must be square, got shape {matrix.shape}; give a row and a column for each node")
    result = sparse.csr_array(matrix, dtype=float, copy=True)
    result.sum_duplicates()
    return result


def node_names(names: Iterable[Hashable] | None, nodes: int) -> Sequence[Hashable]:
    if names is None:
        return range(nodes)
    labels = tuple(names.tolist() if isinstance(names, np.ndarray) else names)
    if labels == tuple(range(nodes)):
        return range(nodes)
    if len(labels) != nodes or len(set(labels)) != nodes:
        raise ValueError(
            f"names must hold {nodes} different labels, got {len(set(labels))} among {len(labels)}; "
            "give each node its own"
        )
    return labels


def _per_node(what: str, values: Any, nodes: int, dtype: type) -> np.ndarray:
    try:
        array: np.ndarray = np.asarray(values, dtype=dtype)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the {what} must be numeric ({error}); give one number, or one for each node") from None
    if array.shape not in ((), (nodes,)):
        raise ValueError(f"the {what} has shape {array.shape} for {nodes} nodes; give one value, or one for each node")
    return np.broadcast_to(array, (nodes,)).copy()


def checked_rates(what: str, values: Any, names: Sequence[Hashable], *, positive: bool = False) -> np.ndarray:
    rates = _per_node(what, values, len(names), float)
    valid = np.isfinite(rates) & (rates > 0 if positive else rates >= 0)
    refuse(~valid, names, rates, what, f"must be finite and {'above 0' if positive else '0 or more'}", "correct it")
    return rates


def checked_servers(values: ArrayLike, names: Sequence[Hashable]) -> np.ndarray:
    counts = checked_rates("number of servers", values, names, positive=True)
    refuse(counts != np.floor(counts), names, counts, "number of servers", "must be whole", "round it")
    if counts.sum() > MAX_SERVERS:
        raise ValueError(f"a network has at most {MAX_SERVERS:,} servers, got {counts.sum():,.0f}; use fewer")
    return counts.astype(np.int64)


def checked_distributions(values: str | Sequence[str], names: Sequence[Hashable]) -> np.ndarray:
    kinds = _per_node("distribution", values, len(names), str)
    way = f"choose from {', '.join(map(repr, DISTRIBUTIONS))}"
    refuse(~np.isin(kinds, DISTRIBUTIONS), names, kinds, "distribution", "must be a known one", way)
    return kinds.astype(np.array(DISTRIBUTIONS).dtype)


def forwarding_of(routing: sparse.csr_array) -> np.ndarray:
    """Return the chance that a job goes on from each row's node rather than leaving."""
    rows = routing.shape[0]
    total = np.bincount(np.repeat(np.arange(rows), np.diff(routing.indptr)), routing.data, rows)
    return np.where(np.abs(total - 1) <= ROUNDING, 1.0, total)


def check_routing(routing: sparse.csr_array, names: Sequence[Hashable]) -> None:
    if (bad := np.flatnonzero(~(routing.data >= 0))).size:
        source, target = (names[ends[bad[0]]] for ends in routing.tocoo().coords)
        raise ValueError(
            f"routing from node {source!r} to node {target!r}: a probability must be 0 or more, "
            f"got {routing.data[bad[0]]}; correct that entry"
        )
    forwarding = forwarding_of(routing)
    refuse(forwarding > 1, names, forwarding, "routing row", "must sum to at most 1", "scale the row down")
    if (node := graph.trapped_node(routing, forwarding < 1)) is not None:
        raise ValueError(
            f"node {names[node]!r} is on a loop that jobs can never leave; "
            "make a routing row of the loop sum to less than 1, or add an arc out of it"
        )


def _changed_routing(given: Any, at: float, names: Sequence[Hashable]) -> sparse.csr_array:
    try:
        routing = square_matrix(given)
        if routing.shape[0] != len(names):
            raise ValueError(
                f"routing has shape {routing.shape} for {len(names)} nodes; a station that joins later must be in the "
                "network from the start, with no arcs into it"
            )
        check_routing(routing, names)
    except ValueError as error:
        raise ValueError(f"in the change at time {at:g}, {error}") from None
    return routing


def checked_changes(changes: Iterable[Change], names: Sequence[Hashable]) -> tuple[Change, ...]:
    checked = []
    for change in [changes] if isinstance(changes, Change) else changes:
        if not isinstance(change, Change):
            raise ValueError(f"changes must hold Change objects, got {change!r}; write Change(at, arrival=...)")
        at = _checks.number("the time of a change", change.at, 0)
        rates = {
            kind: checked_rates(f"{kind} rate from time {at:g}", values, names)
            for kind, values in (("arrival", change.arrival), ("service", change.service))
            if values is not None
        }
        routing = None if change.routing is None else _changed_routing(change.routing, at, names)
        checked.append(Change(at, **rates, routing=routing))
    return tuple(sorted(checked, key=lambda change: change.at))
