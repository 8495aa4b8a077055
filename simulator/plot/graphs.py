"""Pictures of a network and of its backbone."""

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from numpy.typing import ArrayLike

from simulator import dynamics
from simulator.network.exact import traffic
from simulator.network.model import Network
from simulator.plot._canvas import BLUE, GREY, VERMILION, axes

_MOST_LAID_OUT = 3000
_MOST_NAMED = 30


def network(
    network: Network, values: ArrayLike | None = None, *, positions: ArrayLike | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a network, with larger nodes and thicker arcs where there is more traffic.

    Parameters
    ----------
    network : Network
    values : array_like, shape (nodes,), optional
        Colours the nodes, such as ``run.nodes.utilisation``. A named array gives its name to the colour bar.
    positions : array_like, shape (nodes, 2), optional
        By default a spring layout, which is the same for any routing over the same arcs.
    ax : matplotlib.axes.Axes, optional
    """
    if values is not None and np.shape(values) != (network.nodes,):
        raise ValueError(f"values has shape {np.shape(values)} for {network.nodes} nodes; give one for each node")
    picture = _Picture(network, positions, ax)
    picture.arcs(np.arange(network.arcs), "#707070")
    if values is None:
        picture.nodes(np.arange(network.nodes), color=BLUE)
    else:
        picture.nodes(np.arange(network.nodes), color=GREY)  # shows through where a value is NaN
        dots = picture.nodes(np.arange(network.nodes), c=np.asarray(values, dtype=float), cmap="viridis")
        bar = picture.ax.figure.colorbar(dots, ax=picture.ax, shrink=0.7)
        bar.set_label(str(getattr(values, "name", None) or "").replace("_", " "), parse_math=False)
    return picture.ax


def backbone(
    network: Network,
    values: ArrayLike,
    *,
    share: float = 0.8,
    positions: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the backbone that `simulator.dynamics.backbone` finds over the rest of the network."""
    found = dynamics.backbone(network, values, share=share)
    picture = _Picture(network, positions, ax)
    picture.arcs(np.setdiff1d(np.arange(network.arcs), found.arcs), GREY)
    picture.nodes(np.setdiff1d(np.arange(network.nodes), found.nodes), color=GREY)
    picture.arcs(found.arcs, VERMILION)
    picture.nodes(found.nodes, color=VERMILION)
    picture.ax.set_title(f"Backbone: {len(found.nodes):,} of {network.nodes:,} nodes take {share:.0%} of the flow")
    return picture.ax


class _Picture:
    def __init__(self, network: Network, positions: ArrayLike | None, ax: Axes | None) -> None:
        self.network = network
        self.places = _layout(network) if positions is None else np.asarray(positions, dtype=float)
        if self.places.shape != (network.nodes, 2):
            raise ValueError(f"positions has shape {self.places.shape}; give x and y for each of {network.nodes} nodes")
        flow = traffic(network)
        self.load = flow / (flow.max() or 1)
        self.ax = axes(ax, (6.4, 5.6))
        self.ax.set_axis_off()
        self.ax.margins(0.08)
        if network.nodes <= _MOST_NAMED:
            for name, place in zip(network.names, self.places, strict=True):
                self.ax.annotate(str(name), place, xytext=(8, 8), textcoords="offset points", parse_math=False)

    def nodes(self, chosen: np.ndarray, **style: object) -> PathCollection:
        areas = min(40, 400 / np.sqrt(self.network.nodes) / 2) * (0.5 + 5 * self.load[chosen])
        x, y = self.places[chosen].T
        return self.ax.scatter(x, y, s=areas, edgecolors="white", linewidths=0.4, zorder=3, **style)  # type: ignore[arg-type]

    def arcs(self, chosen: np.ndarray, colour: str) -> None:
        source, target = self.network.source, self.network.target
        carried = self.load[source] * self.network.probability
        thickness = np.ceil(4 * np.sqrt(carried / (carried.max(initial=0) or 1)))
        for level in np.unique(thickness[chosen]):  # arrows of one call share one width
            arcs = chosen[thickness[chosen] == level]
            start, width = self.places[source[arcs]], 0.005 + 0.006 * level
            head = max(3.5, min(0.12, 0.6 / np.sqrt(self.network.nodes)) / width)
            self.ax.quiver(
                *start.T,
                *(0.94 * (self.places[target[arcs]] - start)).T,
                angles="xy",
                scale_units="xy",
                scale=1,
                units="inches",
                width=width,
                headwidth=0.8 * head,
                headlength=head,
                headaxislength=0.9 * head,
                color=colour,
                alpha=min(0.6, level * 6 / np.sqrt(self.network.nodes)),
            )


def _layout(network: Network) -> np.ndarray:
    if network.nodes > _MOST_LAID_OUT:
        raise ValueError(
            f"a layout is made for at most {_MOST_LAID_OUT:,} nodes, got {network.nodes:,}; pass positions= of your own"
        )
    graph = nx.empty_graph(network.nodes)
    graph.add_edges_from(zip(network.source.tolist(), network.target.tolist(), strict=True))
    places = nx.spring_layout(graph, seed=0)
    points = np.array([places[node] for node in range(network.nodes)])
    # Springs push loose nodes far out and crowd the rest. Spacing the radii by rank fills a disc evenly.
    points -= np.median(points, axis=0)
    radius = np.hypot(*points.T)
    spread = np.sqrt((np.argsort(np.argsort(radius)) + 1) / network.nodes)
    return points * (spread / np.maximum(radius, 1e-12))[:, None] if network.nodes > _MOST_NAMED else points
