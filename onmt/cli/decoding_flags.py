"""The decoding options, as flags."""

import argparse
from typing import Any

# Each option's type and help. Its range is checked with the settings' own.
OPTIONS: dict[str, tuple[type, str]] = {
    "beam_width": (int, "the beam size; 1 is greedy search"),
    "n_best": (int, "the number of hypotheses to print for each line"),
    "length_penalty": (float, "the exponent of the length normalization; 0 is none"),
    "length_penalty_offset": (float, "is added to the length before that; 5 is GNMT's"),
    "beam_early_stopping": (bool, "stop as soon as beam_width hypotheses have ended"),
    "maximum_iterations": (int, "the most tokens of a translation"),
    "minimum_decoding_length": (int, "the fewest tokens of a translation"),
    "repetition_penalty": (float, "above 1, lowers the tokens that a hypothesis already has"),
    "no_repeat_ngram_size": (int, "bans repeating any n-gram of this size"),
    "sampling_topk": (int, "sample among so many best tokens; 0 is all, and 1 is no sampling"),
    "sampling_temperature": (float, "above 1 flattens the distribution, and below 1 sharpens it"),
    "replace_unknown_target": (bool, "copy the source token that an unknown token attends to"),
}


def add_decoding_flags(group: Any) -> None:
    for name, (kind, summary) in OPTIONS.items():
        if kind is bool:
            group.add_argument(f"--{name}", action=argparse.BooleanOptionalAction, help=summary)
        else:
            metavar = "N" if kind is int else "X"
            group.add_argument(f"--{name}", type=kind, metavar=metavar, help=summary)


def given_options(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in OPTIONS if getattr(args, name) is not None}
