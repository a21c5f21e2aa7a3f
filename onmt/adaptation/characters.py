"""Gives a model tokens for the characters of a corpus that its vocabulary lacks."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from onmt.checkpoints.binding import trained_model
from onmt.checkpoints.checkpoint import Checkpoint
from onmt.checkpoints.directory import ModelDirectory
from onmt.checkpoints.vocabulary_update import add_tokens
from onmt.config.tokenization import tokenizer_files
from onmt.inputters.text import Embedder
from onmt.text.lines import read_lines
from onmt.text.pretrained import PretrainedTokenizer

MIN_COUNT = 3  # A rarer one could not be learned.
MAX_NEW_TOKENS = 5000


def add_missing_characters(
    checkpoint: Checkpoint, files: Sequence[Path], output: Path
) -> list[str]:
    """Writes the wider model to `output`, if any is missing. `files` are a source and a target."""
    directory, model = ModelDirectory(checkpoint.prefix.parent), trained_model(checkpoint)
    embedders = model.examples.embedders
    counts: dict[Embedder, Counter[str]] = {x.owner: Counter() for x in embedders}
    for inputter, path in zip(embedders, files, strict=True):
        known, tokenizer = set(inputter.vocabulary.tokens), inputter.tokenizer
        for line in read_lines(path):
            for token in tokenizer.tokenize(line):
                # Only an imported tokenizer can be told to split a run of unknown characters.
                if token not in known and (
                    len(token) == 1 or isinstance(tokenizer, PretrainedTokenizer)
                ):
                    counts[inputter.owner].update(
                        x for x in token if x not in known and not x.isspace()
                    )
    new = {
        owner: [x for x, count in own.most_common(MAX_NEW_TOKENS) if count >= MIN_COUNT]
        for owner, own in counts.items()
    }
    if not any(new.values()):
        return []
    changed: dict[Path, bytes] = {}
    for (prefix, _), inputter in zip(model.examples.leaves, embedders, strict=True):
        if isinstance(tokenizer := inputter.tokenizer, PretrainedTokenizer):
            added = tokenizer.options.added_characters + "".join(new[inputter.owner])
            tokenizer.params["added_characters"] = added
            changed |= tokenizer_files(directory.tokenizer_file(prefix), tokenizer)
    add_tokens(checkpoint, model, [new[x.owner] for x in embedders], output, changed)
    return list(dict.fromkeys(x for own in new.values() for x in own))
