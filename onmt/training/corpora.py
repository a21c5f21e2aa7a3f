"""Opens the files to train on."""

import logging

from onmt.config.checking import required
from onmt.config.schema import listed
from onmt.data.corpus import Corpus, open_files
from onmt.data.mixture import Mixture
from onmt.data.text_file import TextFile
from onmt.errors import UserError
from onmt.training.job import TrainingJob

logger = logging.getLogger(__name__)


def open_mixture(job: TrainingJob) -> Mixture:
    model, config, data = job.model, job.config, job.settings["data"]
    examples, keys = model.examples, ["train_features_file"]
    if examples.labels_inputter:
        keys.append("train_labels_file")
    if config.params.guided_alignment_type:
        model.require_attention("params.guided_alignment_type", on_words=True)
        keys.append(model.alignment_file_key)
    elif data.get(key := model.alignment_file_key):
        logger.warning("data.%s has no effect without params.guided_alignment_type.", key)
    columns = {key: listed(required(data.get(key) or None, f"data.{key}")) for key in keys}
    columns[keys[0]] = examples.source_files(columns[keys[0]], f"data.{keys[0]}")
    weights = config.data.train_files_weights
    counts = {key: len(paths) for key, paths in columns.items()}
    if weights:
        counts["train_files_weights"] = len(weights)
    if len(set(counts.values())) > 1:
        lists = ", but ".join(f"data.{key} lists {count}" for key, count in counts.items())
        raise UserError(f"{lists}. Each needs one entry for each corpus.")
    corpora = []
    for sources, *others in zip(*columns.values(), strict=True):
        files = open_files([*sources, *others], examples.columns())
        corpora.append(Corpus(files, examples.columns(), *map(TextFile, others[1:])))
    return Mixture(corpora, config.train, weights)
