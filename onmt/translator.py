"""A trained model inside a program, under the name that programs import it by."""

from onmt.inference.results import Hypothesis, Score, Translation
from onmt.inference.translator import Translator

__all__ = ["Hypothesis", "Score", "Translation", "Translator"]
