"""Finding the best translations, inside the graph."""
