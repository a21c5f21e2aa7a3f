"""Training on several processes: synchronously on MPI ranks, or with parameter servers."""
