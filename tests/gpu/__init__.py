"""A stand-in for a GPU, which runs the real .cu files on the processor."""
