"""Opens the files to train on."""

import logging
from collections.abc import Mapping
from typing import Any

from onmt.config.checking import required
from onmt.config.schema import Config, listed
from onmt.data.corpus import Corpus
from onmt.data.mixture import Mixture
from onmt.data.text_file import TextFile
from onmt.errors import UserError
from onmt.models import SequenceToSequence

logger = logging.getLogger(__name__)


def open_mixture(model: SequenceToSequence, config: Config, data: Mapping[str, Any]) -> Mixture:
    """`data` is that section, with the keys that the model names."""
    keys = ["train_features_file", "train_labels_file"]
    if config.params.guided_alignment_type:
        keys.append(model.alignment_file_key)
    elif data.get(key := model.alignment_file_key):
        logger.warning("data.%s has no effect without params.guided_alignment_type.", key)
    columns = {key: listed(required(data.get(key) or None, f"data.{key}")) for key in keys}
    weights = config.data.train_files_weights
    counts = {key: len(paths) for key, paths in columns.items()}
    counts |= {"train_files_weights": len(weights)} if weights else {}
    if len(set(counts.values())) > 1:
        lists = ", but ".join(f"data.{key} lists {count}" for key, count in counts.items())
        raise UserError(f"{lists}. Each needs one entry for each corpus.")
    corpora = []
    for source, target, *alignments in zip(*columns.values(), strict=True):
        files = [
            TextFile(x, i.tokenizer) for x, i in zip((source, target), model.inputters, strict=True)
        ]
        corpora.append(Corpus(files, model.vocabularies, *map(TextFile, alignments)))
    return Mixture(corpora, config.train, weights)
