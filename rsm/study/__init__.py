"""The study, its store, and the machinery that runs simulations. Simulation processes import this: keep it empty."""
