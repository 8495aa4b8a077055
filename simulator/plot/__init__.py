"""Plots of networks and of runs. Each takes ``ax=`` and returns the axes that it drew on."""

from simulator.plot.curves import degree_distribution, learning_curves
from simulator.plot.graphs import backbone, network
from simulator.plot.sensors import sensor_field

__all__ = ["backbone", "degree_distribution", "learning_curves", "network", "sensor_field"]
