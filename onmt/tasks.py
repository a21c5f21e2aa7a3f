"""The kinds of model, by what they predict."""

import enum


class Task(enum.Enum):
    """What a model predicts: a translation, a continuation, a tag per token, or a class."""

    TRANSLATION = "translation"
    LANGUAGE = "language"
    TAGGING = "tagging"
    CLASSIFICATION = "classification"

    @property
    def writes_text(self) -> bool:
        """Whether the model generates text, as translation and language models do."""
        return self in (Task.TRANSLATION, Task.LANGUAGE)
