"""The decoding options, which the settings, the flags, a program and a request all name alike."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from onmt.config import values
from onmt.config.schema import Config, Options, Params
from onmt.errors import UserError
from onmt.inference.noise import Noise
from onmt.tasks import Task
from runtime.graph.frozen import frozen

_TYPES = {field.name: field.type for field in dataclasses.fields(Params)}


@frozen
class DecodingOptions:
    """Each is a key of `params`. `num_hypotheses` is from 1 to `beam_width`."""

    beam_width: int
    num_hypotheses: int
    length_penalty: float
    length_penalty_offset: float
    beam_early_stopping: bool
    maximum_iterations: int
    minimum_decoding_length: int
    sampling_topk: int
    sampling_temperature: float
    repetition_penalty: float
    no_repeat_ngram_size: int
    replace_unknown_target: bool
    decoding_noise: list[Options] | None
    decoding_subword_token: str | None

    @classmethod
    def of(cls, task: Task, config: Config, /, **changes: Any) -> "DecodingOptions":
        """Those of the settings, with any `changes`, as `changed` takes them."""
        own = {field.name: getattr(config.params, field.name) for field in dataclasses.fields(cls)}
        key, width = "params.num_hypotheses", config.params.beam_width
        if own["num_hypotheses"] is None:
            key, own["num_hypotheses"] = "infer.n_best", config.infer.n_best
        count = own["num_hypotheses"]
        is_overridden = changes.keys() & {"beam_width", "n_best", "num_hypotheses"}
        if task.writes_text and count > width and not is_overridden:
            raise UserError(f"{key} is {count}, but params.beam_width is {width}. Widen the beam.")
        return cls(**own).changed(task, changes)

    def changed(self, task: Task, changes: Mapping[str, Any]) -> "DecodingOptions":
        """With other values. `n_best` stands for `num_hypotheses`, and None changes nothing.

        Raises:
            UserError: If a name is no option, or a value is out of its range.
        """
        options = dict(vars(self))
        for name, value in changes.items():
            key = "num_hypotheses" if name == "n_best" else name
            if key not in options:
                raise UserError(f"{name} is not an option. They are n_best, {', '.join(options)}.")
            try:
                if value is not None:
                    options[key] = values.convert(value, _TYPES[key])
            except ValueError:
                kind = values.describe(_TYPES[key])
                raise UserError(f"{name} must be {kind}, not {value!r:.60}.") from None
        width, count = options["beam_width"], options["num_hypotheses"]
        if not task.writes_text:
            width, options["decoding_noise"] = 1, None
        if count > width and changes.keys() & {"n_best", "num_hypotheses"}:
            advice = "Widen the beam" if task.writes_text else "This model has no other"
            raise UserError(f"n_best is {count}, but beam_width is {width}. {advice}.")
        options["num_hypotheses"] = min(count or width, width)
        Noise(options["decoding_noise"] or [])  # Refuses wrong entries.
        return DecodingOptions(**options)
