"""Text: lines, tokenization and vocabularies."""
