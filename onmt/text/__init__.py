"""Lines, words and vocabularies."""
