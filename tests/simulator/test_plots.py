import io

import numpy as np
import pytest
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.quiver import Quiver

import simulator
from simulator import plot

NETWORK = simulator.bbv(60)
AWKWARD = r"_costs $\broken{$"


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.add_subplot()
    figure.savefig(io.BytesIO(), format="png", dpi=30)


def test_network_shows_every_node_and_arc(ax):
    values = simulator.jackson(NETWORK).nodes.wait.rename(AWKWARD)
    assert plot.network(NETWORK, values, ax=ax) is ax
    assert sum(item.N for item in ax.collections if isinstance(item, Quiver)) == NETWORK.arcs
    np.testing.assert_array_equal(ax.collections[-1].get_array(), values)


def test_names_stay_text(ax):
    plot.network(simulator.Network(1, 2, [[0]], names=[AWKWARD]), ax=ax)
    assert [text.get_text() for text in ax.texts] == [AWKWARD]


def test_backbone_marks_its_nodes(ax):
    places, values = np.random.default_rng(0).random((60, 2)), simulator.jackson(NETWORK).nodes.wait
    assert plot.backbone(NETWORK, values, positions=places, ax=ax) is ax
    marked = [item for item in ax.collections if isinstance(item, PathCollection)][-1]
    np.testing.assert_array_equal(marked.get_offsets(), places[simulator.dynamics.backbone(NETWORK, values).nodes])


def test_degree_distribution_is_the_survival_function(ax):
    assert plot.degree_distribution(NETWORK, ax=ax) is ax
    levels, shares = ax.lines[0].get_data()
    np.testing.assert_allclose(shares, [np.mean(NETWORK.in_degree >= level) for level in levels])
    assert len(ax.lines) == 2


def test_learning_curves(ax):
    run = simulator.simulate(NETWORK, simulator.Sarsa(), until=100, warmup=0, seed=0)
    assert plot.learning_curves({AWKWARD: run}, "utilisation", ax=ax) is ax
    np.testing.assert_allclose(ax.lines[0].get_ydata(), run.history.utilisation.values.mean(axis=1))
    assert ax.get_legend().get_texts()[0].get_text() == AWKWARD
    assert plot.learning_curves(run, simulator.dynamics.regret, ax=ax).get_ylabel() == "regret"
    with pytest.raises(ValueError, match="unknown measure 'speed'"):
        plot.learning_curves(run, "speed", ax=ax)


def test_a_huge_network_needs_positions(ax):
    with pytest.raises(ValueError, match="positions="):
        plot.network(simulator.erdos_renyi(3001, 0), ax=ax)
