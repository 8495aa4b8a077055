"""The network model, random networks, exact solutions and measures of structure."""
