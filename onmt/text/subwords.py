"""Learns a SentencePiece model and its vocabulary."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from onmt.errors import UserError
from onmt.text.lines import read_lines, split_words

DEFAULT_SIZE = 8000
_DEFAULTS = {
    "character_coverage": 1.0,
    "hard_vocab_limit": False,  # A small corpus then gets as many pieces as it has.
    "input_sentence_size": 2_000_000,  # A random sample, which bounds the memory.
    "max_sentence_length": 1 << 16,  # In bytes. It skips longer lines.
    "minloglevel": 2,
}


def learn_subwords(
    paths: Sequence[str | Path], size: int, options: Mapping[str, str]
) -> tuple[bytes, list[str]]:
    """The model, and its pieces but for the special ones. `options` are SentencePiece's."""
    import sentencepiece

    if reserved := {"input", "model_prefix", "model_writer", "sentence_iterator"} & set(options):
        raise UserError(f"Leave {min(reserved)} out: the files and --save_vocab set it.")
    failures: list[UserError] = []

    def lines() -> Iterator[str]:
        try:
            for path in paths:
                yield from (" ".join(split_words(line)) for line in read_lines(path))
        except UserError as error:  # The library would replace its message.
            failures.append(error)
            raise

    model = io.BytesIO()
    settings: dict[str, Any] = {**_DEFAULTS, "vocab_size": size or DEFAULT_SIZE, **options}
    sentencepiece.set_random_generator_seed(1)
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=lines(), model_writer=model, **settings
        )
    except (OSError, RuntimeError, ValueError) as error:
        # Most of its messages start with a place in its source, and the condition that failed.
        reason = re.sub(r"^.*?\.cc\(\d+\) (\[.*\] (?=.))?", "", " ".join(str(error).split()))
        reason = "the files hold no text" if "sentences_.empty" in reason else reason.rstrip(".")
        failures.append(UserError(f"SentencePiece cannot learn a model: {reason}."))
    if failures:
        raise failures[0]
    learnt = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    ids = (i for i in range(len(learnt)) if not (learnt.is_control(i) or learnt.is_unknown(i)))
    return model.getvalue(), [learnt.id_to_piece(i) for i in ids]
