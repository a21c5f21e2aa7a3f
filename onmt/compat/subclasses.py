"""Finds user subclasses that override an OpenNMT-tf method that onmt never calls."""

from collections.abc import Iterator
from typing import Any

import runtime as rt
from onmt import decoders, encoders, inputters, layers
from onmt.models import Model
from onmt.text.tokenizers import Tokenizer

# For each kind of part: OpenNMT-tf's or TensorFlow's methods to override, and ours.
_METHODS: dict[type, tuple[str, str]] = {
    encoders.Encoder: ("encode call build", "__call__"),
    decoders.Decoder: (
        "decode decode_from_inputs step_fn dynamic_decode dynamic_decode_and_search forward call",
        "__call__ step recur",
    ),
    inputters.Inputter: (
        "make_inputs make_features make_dataset transform call build",
        "embed __call__",
    ),
    layers.Bridge: ("_build call build", "__call__"),
    layers.Reducer: ("reduce reduce_sequence", "__call__"),
    layers.Cell: ("call build", "__call__"),
    layers.AttentionMechanism: ("initial_alignments initial_state", "score weigh"),
    layers.PositionEncoder: ("apply apply_one call", "encode __call__"),
    Tokenizer: (
        "_tokenize_string _detokenize_string _tokenize_tensor _detokenize_tensor",
        "tokenize detokenize",
    ),
    Model: (
        "_call _build compute_loss compute_metrics optimize_loss print_prediction",
        "loss losses search metrics",
    ),
}


def uncalled_overrides(model: Model) -> Iterator[str]:
    """Yields a message for each such class.

    A class that also defines one of onmt's methods is accepted, since that may call the old ones.
    """
    for kind in dict.fromkeys(map(type, _parts(model, set()))):
        users = [x for x in kind.__mro__ if x.__module__.split(".")[0] not in ("onmt", "runtime")]
        defined = {name for own in users for name in vars(own)}
        for base, (theirs, ours) in _METHODS.items():
            unused = [name for name in theirs.split() if name in defined]
            if issubclass(kind, base) and unused and defined.isdisjoint(ours.split()):
                yield (
                    f"{kind.__name__} defines {unused[0]}, as in OpenNMT-tf, but onmt never calls "
                    f"it. Define {' or '.join(ours.split())} instead: see help({base.__name__})."
                )


def _parts(value: Any, seen: set[int]) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _parts(item, seen)
    elif isinstance(value, (rt.layers.Module, *_METHODS)) and id(value) not in seen:
        seen.add(id(value))
        yield value
        yield from _parts(list(vars(value).values()), seen)
