"""Self-organising task and resource allocation, and its use in a wireless sensor network (Creech, chapters 8 to 12).

Pair a system with agents, and `simulate` them:

==============  ==================================================
TaskSystem      AtaRia, Boltzmann, Resetting, Uniform, Optimal
ResourceSystem  MgRao, Uniform, Optimal
SensorNetwork   Htao, QRouting
==============  ==================================================

`memory`, `trends` and `learner` make up ATA-RIA, and `weights` is MG-RAO. `tasks` and `resources` each run one
of them, and `sensors` runs both as HTAO.
"""

from simulator.allocation.agents import AtaRia, Boltzmann, Htao, MgRao, Optimal, QRouting, Resetting, Uniform
from simulator.allocation.run import Run, simulate
from simulator.allocation.systems import SYSTEMS, Objectives, ResourceSystem, SensorNetwork, TaskSystem

__all__ = [
    "SYSTEMS",
    "AtaRia",
    "Boltzmann",
    "Htao",
    "MgRao",
    "Objectives",
    "Optimal",
    "QRouting",
    "Resetting",
    "ResourceSystem",
    "Run",
    "SensorNetwork",
    "TaskSystem",
    "Uniform",
    "simulate",
]
