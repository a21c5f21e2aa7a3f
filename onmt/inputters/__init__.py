"""Inputters, which turn a sentence's tokens into vectors."""

from onmt.inputters.word_embedder import WordEmbedder

__all__ = ["WordEmbedder"]
