"""Which agent has which arcs, and which of them are open.

A lane has one agent for its onward arcs, and on a network with loops another for those that send work back. Each gets
the share of the jobs that the network's routing gives its arcs, so no agent can skip rework or keep a job from leaving.

An agent has a block of records for all the arcs that it ever has, with those that are open now at the front.
"""

from typing import TYPE_CHECKING

import numpy as np

from simulator.network.graph import accumulate
from simulator.network.lanes import Lanes, rework_arcs

if TYPE_CHECKING:
    from simulator.learning.state import Learners


def owners_of(lanes: Lanes) -> np.ndarray:
    """Return the agent that chooses each of the lanes' arcs."""
    return lanes.source + lanes.service.size * rework_arcs(lanes)


def keys_of(lanes: Lanes) -> np.ndarray:
    """Return agent · lanes + target for each of the lanes' arcs."""
    return owners_of(lanes) * lanes.service.size + lanes.routing.indices


def lasting_order(learners: "Learners") -> np.ndarray:
    """Return the positions of the records by agent and target, an order that no change of routing alters."""
    return np.argsort(learners.agents["first_arc"][learners.arcs["agent"]] + learners.numbers, kind="stable")


def rewire(learners: "Learners", lanes: Lanes) -> None:
    """Open the arcs of `lanes`, and close the others.

    A new arc starts with the chance that the routing gives it. Those that stay share the rest as they had learned to.
    """
    agents, arcs, count = learners.agents, learners.arcs, lanes.service.size
    owners, order = arcs["agent"].astype(np.int64), lasting_order(learners)
    given = order[np.searchsorted((owners * count + arcs["target"])[order], keys_of(lanes))]
    is_open, probability = np.zeros(len(arcs), bool), np.zeros(len(arcs))
    is_open[given], probability[given] = True, lanes.routing.data

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(owners, values, len(agents))

    shares, agents["degree"] = total(probability), total(is_open)
    agents["share"] = shares if len(agents) > count else lanes.forwarding
    even = is_open / np.maximum(agents["degree"], 1)[owners]
    chances = np.divide(probability, shares[owners], out=even, where=shares[owners] > 0)
    remaining = accumulate(lanes.routing, learners.places["stay"])
    agents["scale"] = np.where(agents["scale"] > 0, agents["scale"], total(chances * remaining[arcs["target"]]))
    if not learners.settings["shared"][0]:
        arcs["scale"] = agents["scale"][owners]

    stays = is_open & arcs["is_open"]
    learned, room = total(stays * learners.chances)[owners], total(stays * chances)[owners]
    np.divide(learners.chances * room, learned, out=chances, where=stays & (learned > 0))
    arcs["is_open"] = is_open

    moved = np.lexsort((arcs["target"], ~is_open, owners))
    arcs[:], learners.chances[:], learners.numbers[:] = arcs[moved], chances[moved], learners.numbers[moved]
    learners.options[:] = learners.places["node"][arcs["target"]]
    if len(arcs):
        learners.hops["arc"] = np.argsort(moved)[learners.hops["arc"]]
