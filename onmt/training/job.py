"""A training job: what is trained, on what, and where it is kept."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from onmt.checkpoints.directory import ModelDirectory
from onmt.config.schema import Config
from onmt.models import Model


@dataclass(frozen=True)
class TrainingJob:
    model: Model
    settings: Mapping[str, Any]  # `config` as a mapping, with the keys that the model names.
    config: Config
    directory: ModelDirectory
    seed: int | None
    initial_checkpoint: Path | None  # For a warm start.
    evaluates: bool


class TrainingResult(NamedTuple):
    directory: Path
    metrics: dict[str, float] | None = None
