"""The tokenizers that a model file can give to its inputters."""

from onmt.text.tokenizers import CharacterTokenizer, OpenNMTTokenizer, SpaceTokenizer, Tokenizer

__all__ = ["CharacterTokenizer", "OpenNMTTokenizer", "SpaceTokenizer", "Tokenizer"]
