"""Models: complete networks, from input features to losses and predictions."""

from onmt.models import catalog
from onmt.models.labelling import SequenceClassifier, SequenceTagger
from onmt.models.language_model import LanguageModel
from onmt.models.model import Model
from onmt.models.sequence_to_sequence import EmbeddingsSharingLevel, SequenceToSequence
from onmt.models.transformer import Transformer
from onmt.tasks import Task

__all__ = [
    "EmbeddingsSharingLevel",
    "LanguageModel",
    "Model",
    "SequenceClassifier",
    "SequenceTagger",
    "SequenceToSequence",
    "Task",
    "Transformer",
    "catalog",
]
