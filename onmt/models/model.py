"""What every model does."""

import enum
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import runtime as rt
from onmt.errors import UserError
from onmt.inputters.examples import ExampleInputter
from onmt.inputters.text import TextInputter
from onmt.layers.output import OutputLayer
from onmt.layers.sequences import Sequences
from onmt.models.loss_options import LossOptions
from onmt.search import BeamSearch, Hypotheses

# One feature for each leaf of the model's inputter.
Source = Sequence[Sequences]
Tokens = Sequence[Sequence[str]]


class Task(enum.Enum):
    TRANSLATION = "translation"
    LANGUAGE = "language"
    TAGGING = "tagging"
    CLASSIFICATION = "classification"

    @property
    def writes_text(self) -> bool:
        return self in (Task.TRANSLATION, Task.LANGUAGE)


class Losses(NamedTuple):
    """Those of the first example, then of the second, and so on."""

    values: rt.Tensor
    attention: rt.Tensor | None = None  # A row for each loss.


class Model(rt.layers.Module):
    """Its weights are made in the default graph, by the first method that uses them."""

    task: Task
    examples: ExampleInputter
    output_layer: OutputLayer
    # The source code that builds this model, if it came from a file.
    description: bytes | None = None
    reports_attention = False
    alignment_file_key = "train_alignments"

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    @property
    def target(self) -> TextInputter:
        """The inputter of what the model predicts."""
        return self.examples.texts[-1]

    @property
    def asks_float16(self) -> bool:
        return any(leaf.dtype is rt.float16 for _, leaf in self.examples.leaves)

    def auto_config(self, num_devices: int = 1) -> dict[str, Any]:
        """The settings that `--auto_config` adds."""
        return {}

    def idle_keys(self) -> list[str]:
        """The settings that mean nothing to it."""
        return []

    def data_keys(self) -> dict[str, Any]:
        """The keys of `data` that the model itself names, with their types."""
        return {self.alignment_file_key: str | list[str], **self.examples.data_keys()}

    def initialize(self, data: Mapping[str, Any], assets: Path | None = None) -> None:
        """Takes its files from that section of the settings. It must precede any use."""
        self.examples.initialize(data, assets)

    def require_attention(self, key: str, on_words: bool = False) -> None:
        """Refuses the setting `key`, unless the model attends: perhaps, to its source's words."""
        if not self.reports_attention:
            raise UserError(
                f"{key} needs attention on one source, which this model does not report."
            )

    def loss_counts(self, lengths: Any) -> Any:
        """The number of losses of each example, given the lengths of the targets."""
        return lengths

    def loss(self, source: Source, target: Sequences, teaching: LossOptions) -> rt.Tensor:
        """What training minimises."""
        raise NotImplementedError

    def losses(self, source: Source, target: Sequences) -> Losses:
        """The negative log-probabilities of the target's parts."""
        raise NotImplementedError

    def search(
        self, source: Source, beam: BeamSearch, prefix: Sequences | None = None
    ) -> Hypotheses:
        """What it predicts, best first."""
        raise NotImplementedError

    def metrics(self, predictions: Tokens, references: Tokens) -> dict[str, float]:
        """Its own measures of predictions. Without any examples, their names are still there."""
        return {}
