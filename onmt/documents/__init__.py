"""Segments to sentences and back, with their inline codes and their terms."""
