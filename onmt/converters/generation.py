"""Turns the generation settings of transformers into decoding options."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onmt.converters.conversion import Request
from onmt.errors import UserError

# Settings that change the output and that we do not implement, with the values that do nothing.
_NEUTRAL: dict[str, Any] = {
    "num_beam_groups": 1,
    "encoder_no_repeat_ngram_size": 0,
    "encoder_repetition_penalty": 1,
    "penalty_alpha": 0,
    "exponential_decay_length_penalty": None,
    "force_words_ids": [],
    "sequence_bias": [],
    "suppress_tokens": [],
    "begin_suppress_tokens": [],
}
_NEUTRAL_IN_SAMPLING = {"top_p": 1, "typical_p": 1, "min_p": 0, "num_beams": 1}
# Files hold this default of transformers too. It would cut most translations short.
_DEFAULT_MAX_LENGTH = 20


def translation_tasks(generation: Mapping[str, Any]) -> dict[tuple[str, str], Mapping[str, Any]]:
    """T5's settings for each pair of languages."""
    tasks = {}
    for name, task in (generation.get("task_specific_params") or {}).items():
        match name.split("_"):
            case ["translation", source, "to", target]:
                tasks[source, target] = task
    return tasks


def decoding_options(
    generation: Mapping[str, Any], request: Request, folder: Path
) -> dict[str, Any]:
    tasks = list(translation_tasks(generation).values())
    if request.task_prefix is not None:
        every = (generation.get("task_specific_params") or {}).values()
        tasks = [x for x in every if x.get("prefix", "").strip() == request.task_prefix.strip()]
    given = {
        k: x for k, x in {**generation, **(tasks[0] if tasks else {})}.items() if x is not None
    }
    samples = given.get("do_sample")
    neutral = _NEUTRAL | (_NEUTRAL_IN_SAMPLING if samples else {})
    if given.get("bad_words_ids") != [[given.get("pad_token_id")]]:  # Padding is never generated.
        neutral["bad_words_ids"] = []
    for key, value in neutral.items():
        if given.get(key, value) != value:
            raise UserError(
                f"The generation setting {key} is not supported. "
                f"Remove it from a copy of {folder}, and import that."
            )
    params = {
        "beam_width": given.get("num_beams", 1),
        "length_penalty": given.get("length_penalty", 1),
        "length_penalty_offset": 0,
        "beam_early_stopping": given.get("early_stopping") is True,
        "repetition_penalty": given.get("repetition_penalty", 1),
        "no_repeat_ngram_size": given.get("no_repeat_ngram_size", 0),
        # Its lengths count the start token.
        "minimum_decoding_length": given.get(
            "min_new_tokens", max(given.get("min_length", 0) - 1, 0)
        ),
    }
    if "max_new_tokens" in given:
        params["maximum_iterations"] = given["max_new_tokens"]
    elif given.get("max_length", _DEFAULT_MAX_LENGTH) != _DEFAULT_MAX_LENGTH:
        params["maximum_iterations"] = given["max_length"] - 1
    if samples:
        params["sampling_topk"] = given.get("top_k", 50)
        params["sampling_temperature"] = given.get("temperature", 1)
    return params
