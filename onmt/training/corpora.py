"""Opens the files to train on."""

import itertools
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from onmt.config.checking import arguments_for, required
from onmt.config.schema import listed
from onmt.data.corpus import Corpus, open_files
from onmt.data.mixture import Mixture, Stage
from onmt.data.text_file import TextFile
from onmt.data.transforms import Transforms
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
    weights, stages = config.data.train_files_weights, _stages(config.data.train_stages or [])
    counts = {key: len(paths) for key, paths in columns.items()}
    lists = {"train_files_weights": weights} if weights else {}
    lists |= {f"train_stages, at step {x.step},": x.weights for x in stages}
    counts |= {key: len(own) for key, own in lists.items()}
    entries = config.data.train_transforms or []
    if entries and all(isinstance(x, list) for x in entries):
        counts["train_transforms"] = len(entries)
    else:
        entries = [entries] * counts[keys[0]]
    if len(set(counts.values())) > 1:
        sizes = ", but ".join(f"data.{key} lists {count}" for key, count in counts.items())
        raise UserError(f"{sizes}. Each needs one entry for each corpus.")
    for key in (key for key, own in lists.items() if not any(own)):
        raise UserError(f"data.{key} needs a weight above 0.")
    transforms = [Transforms(own, examples.columns()) for own in entries]
    if any(transforms) and config.params.guided_alignment_type:
        raise UserError("Transforms and subword sampling move tokens, so they exclude alignments.")
    corpora = []
    for sources, *others in zip(*columns.values(), strict=True):
        files = open_files([*sources, *others], examples.columns(), caches=True)
        corpora.append(Corpus(files, examples.columns(), *map(TextFile, others[1:])))
    return Mixture(corpora, config.train, weights, stages, transforms)


def _stages(entries: Sequence[Mapping[str, Any]]) -> list[Stage]:
    stages = [Stage(**arguments_for(Stage, 0, x, "data.train_stages")) for x in entries]
    if any(a.step >= b.step for a, b in itertools.pairwise(stages)):
        raise UserError("The steps of data.train_stages must increase.")
    return stages
