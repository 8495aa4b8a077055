"""The name under which ``rsm run`` executes a study's script.

It is that of a real module, since numba's cache notes it, and imports it when any later process loads a function.
"""
