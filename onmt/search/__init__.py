"""Finding the best translations, inside the graph."""

from onmt.search.beam import BeamSearch

__all__ = ["BeamSearch"]
