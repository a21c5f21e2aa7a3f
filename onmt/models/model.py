"""The model interface."""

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
from onmt.tasks import Task

# One feature for each leaf of the model's inputter.
Source = Sequence[Sequences]
Tokens = Sequence[Sequence[str]]


class Losses(NamedTuple):
    """Negative log-probabilities without padding: the first example's, then the second's, etc."""

    values: rt.Tensor  # [losses]
    attention: rt.Tensor | None = None  # [losses, source time]


class Model(rt.layers.Module):
    """The base class of models. A subclass defines `loss`, `losses` and `search`.

    The weights are created in the default graph, by the first method that uses them. Methods take a
    batch as `examples.placeholders()` returns it: `source` has a `Sequences` for each leaf of the
    source inputter, and `target` has ids [batch, time], without <s> or </s>.

    Args:
        name: The model's variable scope in OpenNMT-tf's checkpoints.

    Attributes:
        task: What the model predicts.
        examples: Its source and target inputters.
        output_layer: The projection to the target vocabulary.
        description: The source code of its model file, if it was loaded from one.
        reports_attention: Whether its attention aligns each target token to one source.
        alignment_file_key: The key of `data` that names the alignments for guided alignment.
    """

    task: Task
    examples: ExampleInputter
    output_layer: OutputLayer
    description: bytes | None = None
    reports_attention = False
    alignment_file_key = "train_alignments"

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    @property
    def target(self) -> TextInputter:
        """The target inputter. In a language model, it is also the source inputter."""
        return self.examples.texts[-1]

    @property
    def asks_float16(self) -> bool:
        """Whether an inputter has the type float16, which requests mixed precision."""
        return any(leaf.dtype is rt.float16 for _, leaf in self.examples.leaves)

    def auto_config(self, num_devices: int = 1) -> dict[str, Any]:
        """Returns the default configuration that `--auto_config` starts from.

        Args:
            num_devices: The number of replicas that will train.
        """
        return {}

    def idle_keys(self) -> list[str]:
        """Returns the keys, as `section.key`, that have no effect on this model.

        A run warns if the configuration sets one of them.
        """
        return []

    def data_keys(self) -> dict[str, Any]:
        """Returns the model's own keys of the `data` section, with their types."""
        return {self.alignment_file_key: str | list[str], **self.examples.data_keys()}

    def initialize(self, data: Mapping[str, Any], assets: Path | None = None) -> None:
        """Loads the vocabularies and the tokenizers. Call it before building any graph.

        Args:
            data: The `data` section of the configuration.
            assets: The `assets` folder of a trained model, for what `data` does not set.

        Raises:
            UserError: If a required key is not set, or a file is missing or invalid.
        """
        self.examples.initialize(data, assets)

    def require_attention(self, key: str, on_words: bool = False) -> None:
        """Checks that the model reports attention on one source.

        Args:
            key: The option that needs attention, for the error message.
            on_words: Whether each attended position must also be one source token. That rules out
                speech input, and encoders that change the length.

        Raises:
            UserError: If it does not.
        """
        if not self.reports_attention:
            raise UserError(
                f"{key} needs attention on one source, which this model does not report."
            )

    def loss_counts(self, lengths: Any) -> Any:
        """Returns how many values of `losses` each example has.

        Args:
            lengths: The target lengths, [batch], as a tensor or a NumPy array.
        """
        return lengths

    def loss(self, source: Source, target: Sequences, teaching: LossOptions) -> rt.Tensor:
        """Builds the training loss, with dropout.

        Args:
            source: The source features.
            target: The target ids.
            teaching: The loss options: normalization, label smoothing, scheduled sampling and
                guided alignment.

        Returns:
            A scalar: the loss summed over the batch, times `teaching.scale`.
        """
        raise NotImplementedError

    def losses(self, source: Source, target: Sequences) -> Losses:
        """Scores the target, without dropout or label smoothing.

        Returns:
            The negative log-probability of each predicted token or label, without padding.
            `loss_counts` says how many belong to each example.
        """
        raise NotImplementedError

    def search(
        self, source: Source, beam: BeamSearch, prefix: Sequences | None = None
    ) -> Hypotheses:
        """Builds the model's predictions.

        Args:
            source: The source features.
            beam: The search to run.
            prefix: The ids that each translation must start with, [batch, time].

        Returns:
            Each example's hypotheses, best first.
        """
        raise NotImplementedError

    def metrics(self, predictions: Tokens, references: Tokens) -> dict[str, float]:
        """Computes the model's own evaluation metrics, such as accuracy.

        Args:
            predictions: The predicted tokens of each example.
            references: The reference tokens of each example.

        Returns:
            The metrics by name. It must return every name for empty lists too, since that is how
            the evaluator learns them.
        """
        return {}
