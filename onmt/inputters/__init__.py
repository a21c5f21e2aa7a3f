"""Inputters, which turn the lines of files into vectors."""

from onmt.data.records import write_sequence_record
from onmt.inputters.characters import CharConvEmbedder, CharRNNEmbedder
from onmt.inputters.containers import MixedInputter, ParallelInputter
from onmt.inputters.examples import ExampleInputter
from onmt.inputters.inputter import Inputter
from onmt.inputters.records import SequenceRecordInputter
from onmt.inputters.word_embedder import WordEmbedder

__all__ = [
    "CharConvEmbedder",
    "CharRNNEmbedder",
    "ExampleInputter",
    "Inputter",
    "MixedInputter",
    "ParallelInputter",
    "SequenceRecordInputter",
    "WordEmbedder",
    "write_sequence_record",
]
