"""The inputter of a tagger's tags or a classifier's classes."""

from typing import Any

import runtime as rt
from onmt.data.corpus import Lines
from onmt.errors import UserError
from onmt.inputters.text import TextInputter
from onmt.text.tokenizers import Tokenizer, WholeLine
from onmt.text.vocabulary import Labels, Vocabulary


class LabelInputter(TextInputter):
    def __init__(self, vocabulary_file_key: str, tokenizer: Tokenizer) -> None:
        super().__init__(vocabulary_file_key, tokenizer, rt.float32)

    def data_keys(self, prefix: str) -> dict[str, Any]:
        return {self.vocabulary_file_key: str}

    def use(self, vocabulary: Vocabulary) -> None:
        if not vocabulary.tokens:
            raise UserError(f"{vocabulary.path} is empty. List one label on each line.")
        self.vocabulary = Labels(vocabulary.tokens, vocabulary.path)

    def admit(self, file: Lines) -> None:
        known = set(self.vocabulary.tokens)
        for line in range(len(file)):
            if isinstance(self.tokenizer, WholeLine) and not file.lengths[line]:
                raise UserError(f"{file.path}:{line + 1}: the line is empty, and so has no class.")
            if unknown := set(file.words([line])[0]) - known:
                label = min(unknown)
                raise UserError(
                    f"{file.path}:{line + 1}: {label[:60]} is not in {self.vocabulary.path}. "
                    "That file must list every label of the training and evaluation data."
                )
