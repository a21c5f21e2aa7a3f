"""Every configuration key, with its type, its default and its range."""

from collections.abc import Mapping
from dataclasses import field
from typing import Annotated, Any, Literal, NamedTuple

from runtime.graph.frozen import frozen


class Bounds(NamedTuple):
    """low <= value < high"""

    low: float
    high: float
    wording: str


_INFINITY = float("inf")
Count = Annotated[int, Bounds(0, 10**9 + 1, "from 0 to 1e9")]
Positive = Annotated[int, Bounds(1, 10**9 + 1, "from 1 to 1e9")]
Step = Annotated[int, Bounds(0, 2**63, "0 or more")]
Amount = Annotated[float, Bounds(0, _INFINITY, "0 or more")]
Scale = Annotated[float, Bounds(1e-30, _INFINITY, "above 0")]
Fraction = Annotated[float, Bounds(0, 1, "at least 0 and below 1")]
Sampling = Literal["constant", "linear", "exponential", "inverse_sigmoid"]
Options = Mapping[str, Any]
Files = str | list[str | list[str]]
Tokenization = str | Options | None
Arguments = Mapping[str, bool | float | str | list[float] | None]

LANGUAGE_KEYS = "source_language", "target_language"


def _needless(reason: str) -> Any:
    return field(default=None, metadata={"inert": f"has no effect: {reason}"})


@frozen
class Embedding:
    path: str | None = None
    with_header: bool = True
    case_insensitive: bool = True
    trainable: bool = True
    size: Positive | None = None  # Training records it, so that no later run needs the file.


@frozen
class Regularization:
    type: str | None = None
    scale: Amount | list[Amount] | None = None


@frozen
class EarlyStopping:
    metric: str = "loss"
    min_improvement: Amount = 0.0
    steps: Positive = 4


@frozen
class Data:
    """A model's inputters name further keys: their vocabularies, tokenizations and embeddings."""

    train_features_file: Files | None = None
    train_labels_file: str | list[str] | None = None
    train_files_weights: list[Amount] | None = None
    train_stages: list[Options] | None = None
    train_transforms: list[Any] | None = None
    eval_features_file: Files | None = None
    eval_labels_file: str | None = None
    train_alignments: str | list[str] | None = None
    tagging_scheme: str | None = None
    source_language: str | None = None
    target_language: str | None = None

    @property
    def corpora(self) -> list[str]:
        """Every file of examples that it names."""
        features = self.train_features_file, self.eval_features_file
        others = self.train_labels_file, self.eval_labels_file, self.train_alignments
        return [x for key in (*features, *others) for group in listed(key) for x in listed(group)]


@frozen
class Horovod:
    compression: Literal["none", "fp16"] = "none"
    average_gradients: bool = False  # Either way, the loss is normalised over all ranks.


@frozen
class Params:
    optimizer: str | None = None
    optimizer_params: Arguments = field(default_factory=dict)
    learning_rate: Amount | None = None
    param_init: Amount | None = None
    clip_gradients: Scale | None = None
    average_loss_in_time: bool = False
    label_smoothing: Fraction = 0.0
    consistency_weight: Amount = 0.0
    gradients_accum: Positive = 1
    regularization: Regularization | None = None
    weight_decay: Fraction | None = None
    freeze_layers: str | list[str] | None = None
    decay_type: str | None = None
    decay_params: Arguments = field(default_factory=dict)
    decay_rate: Amount | None = None
    decay_steps: Positive | None = None
    staircase: bool | None = None
    decay_step_duration: Positive = 1
    start_decay_steps: Step = 0
    minimum_learning_rate: Amount = 0.0
    maximum_learning_rate: Scale | None = None
    scheduled_sampling_type: Sampling | None = None
    scheduled_sampling_read_probability: Amount | None = None
    scheduled_sampling_k: Amount | None = None
    guided_alignment_type: Literal["ce", "mse"] | None = None
    guided_alignment_weight: Amount = 1.0
    loss_scale: Scale | str | None = None
    loss_scale_params: Options | None = _needless("the loss scale is fixed")
    horovod: Horovod | None = None

    beam_width: Annotated[int, Bounds(1, 1025, "from 1 to 1024")] = 1
    num_hypotheses: Count | None = None
    length_penalty: Amount = 0.0
    length_penalty_offset: Amount = 5.0
    beam_early_stopping: bool = False
    maximum_iterations: Positive = 250
    minimum_decoding_length: Count = 0
    sampling_topk: Count = 1
    sampling_temperature: Scale = 1.0
    repetition_penalty: Annotated[float, Bounds(1, 1e6, "at least 1, and below 1e6")] = 1.0
    no_repeat_ngram_size: Annotated[int, Bounds(0, 101, "from 0 to 100")] = 0
    replace_unknown_target: bool = False
    decoding_noise: list[Options] | None = None
    decoding_subword_token: str | None = None


@frozen
class Reading:
    """The keys of every section that reads data."""

    prefetch_buffer_size: Positive = 4
    num_threads: Positive | None = _needless("one thread prepares the batches")


@frozen
class Train(Reading):
    batch_size: Count | None = None
    batch_type: Literal["examples", "tokens"] = "examples"
    bucket_width: Count | None = 1
    maximum_features_length: Positive | list[Positive | None] | None = None
    maximum_labels_length: Positive | None = None
    sample_buffer_size: int | None = 500000
    train_steps: Step | None = None
    max_epochs: Positive | None = None
    max_minutes: Scale | None = None
    single_pass: bool = False
    save_checkpoints_steps: Positive | None = None
    save_checkpoints_secs: Scale | None = None
    keep_checkpoint_max: Count | None = 5
    save_summary_steps: Positive = 100
    effective_batch_size: Positive | None = None
    average_last_checkpoints: Count = 0
    moving_average_decay: Fraction | None = None


@frozen
class Eval(Reading):
    batch_size: Positive = 32
    eval_delay: Amount = 18000
    save_eval_predictions: bool = False
    external_evaluators: str | list[str] | None = None
    steps: Positive | None = None
    early_stopping: EarlyStopping | None = None
    exporters: str | list[str] | None = "last"


@frozen
class Infer(Reading):
    batch_size: Positive = 16
    bucket_width: Count | None = None
    n_best: Positive = 1
    with_scores: bool = False
    with_alignments: Literal["hard"] | None = None


@frozen
class Score(Reading):
    batch_size: Positive = 64
    with_token_level: bool = False
    with_alignments: Literal["hard"] | None = None


@frozen
class Config:
    model_dir: str | None = None
    data: Data = Data()
    params: Params = field(default_factory=Params)
    train: Train = Train()
    eval: Eval = Eval()
    infer: Infer = Infer()
    score: Score = Score()


def listed(value: Any) -> list[Any]:
    """The value of a key that takes one thing or a list of them."""
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]
