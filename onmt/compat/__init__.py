"""Compatibility with OpenNMT-tf 1.x: its checkpoints and its model files."""
