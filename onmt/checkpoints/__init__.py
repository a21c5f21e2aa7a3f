"""Checkpoints and model directories: saving, restoring, averaging and converting."""
