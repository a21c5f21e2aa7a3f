"""Training on several processes: sums over MPI ranks, and parameter servers on Dask."""
