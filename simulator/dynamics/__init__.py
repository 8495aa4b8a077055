"""Measures of learning and of control over time (Dahlem 2010, chapter 7)."""

from simulator.dynamics.influence import Backbone, backbone, backbone_history, control, lorenz_curve
from simulator.dynamics.rewards import distance_from_uniform, expertness, incentive_to_deviate, regret

__all__ = [
    "Backbone",
    "backbone",
    "backbone_history",
    "control",
    "distance_from_uniform",
    "expertness",
    "incentive_to_deviate",
    "lorenz_curve",
    "regret",
]
