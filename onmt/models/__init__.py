"""Models: whole networks, from token ids to losses and translations."""

from onmt.models import catalog
from onmt.models.sequence_to_sequence import EmbeddingsSharingLevel, SequenceToSequence
from onmt.models.transformer import Transformer

__all__ = ["EmbeddingsSharingLevel", "SequenceToSequence", "Transformer", "catalog"]
