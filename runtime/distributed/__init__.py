"""Distributed training: all-reduce over MPI ranks, and parameter servers on Dask."""
