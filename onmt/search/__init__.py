"""Beam search, greedy search and sampling, inside the graph."""

from onmt.search.beam import BeamSearch
from onmt.search.candidates import Sampler
from onmt.search.state import Hypotheses

__all__ = ["BeamSearch", "Hypotheses", "Sampler"]
