"""The discrete-event simulation of a network, and its statistics."""
