"""Running users' code: in child processes, on dask clusters and as commands."""
