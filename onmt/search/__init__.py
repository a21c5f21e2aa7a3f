"""Finding the best translations, inside the graph."""

from onmt.search.beam import BeamSearch, Hypotheses
from onmt.search.candidates import Sampler

__all__ = ["BeamSearch", "Hypotheses", "Sampler"]
