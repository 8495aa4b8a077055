"""Networks to and from networkx."""

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from simulator.network.model import Network

if TYPE_CHECKING:
    import networkx as nx

_DEFAULTS = {"arrival": 0, "servers": 1, "distribution": "exponential", "variation": 1, "failure": 0, "repair": 0}


def from_networkx(graph: "nx.DiGraph") -> Network:
    """Read a network from a directed graph, keeping its node labels.

    Parameters
    ----------
    graph : networkx.DiGraph
        Each node has a ``service`` attribute, and may have ``arrival`` (default 0) and the other per-node options of
        `Network`. Arcs may have a ``probability``; a node whose arcs have none spreads all its jobs evenly over them.
    """
    if not graph.is_directed() or graph.is_multigraph():
        raise ValueError(f"the graph must be a DiGraph, got a {type(graph).__name__}; give each arc once, directed")
    index = {name: position for position, name in enumerate(graph)}
    for name, service in graph.nodes(data="service"):
        if service is None:
            raise ValueError(f"node {name!r} has no service rate; set graph.nodes[{name!r}]['service']")
    arcs = list(graph.edges(data="probability"))
    unset = Counter(source for source, _, probability in arcs if probability is None)
    for name, count in unset.items():
        if count < graph.out_degree(name):
            raise ValueError(f"node {name!r}: only some of its arcs have a 'probability'; set it on all or none")
    probabilities = [1 / unset[source] if probability is None else probability for source, _, probability in arcs]
    ends = np.array([(index[source], index[target]) for source, target, _ in arcs], dtype=int).reshape(-1, 2)
    options = {
        option: [value for _, value in graph.nodes(data=option, default=default)]
        for option, default in (_DEFAULTS | {"service": None}).items()
    }
    routing = sparse.coo_array((probabilities, tuple(ends.T)), shape=(len(index), len(index)))
    return Network(routing=routing, names=index, changes=graph.graph.get("changes", ()), **options)


def to_networkx(network: Network) -> "nx.DiGraph":
    """Write a network as the directed graph that `from_networkx` reads."""
    import networkx as nx

    if network.classes:
        raise ValueError("a graph cannot hold classes of job and their stations; use a network made from arrays")
    graph = nx.DiGraph(changes=network.changes) if network.changes else nx.DiGraph()
    options = {option: getattr(network, option).tolist() for option in ("service", *_DEFAULTS)}
    for node, name in enumerate(network.names):
        graph.add_node(name, **{option: values[node] for option, values in options.items()})
    for source, target, probability in zip(network.source, network.target, network.probability.tolist(), strict=True):
        graph.add_edge(network.names[source], network.names[target], probability=probability)
    return graph
