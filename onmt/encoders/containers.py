"""Encoders that combine other encoders, in sequence or in parallel."""

import copy
from collections.abc import Sequence
from typing import Any

from onmt.encoders.encoder import Encoder
from onmt.errors import require_part
from onmt.layers.applied import Applied, Function, one_each
from onmt.layers.reducers import ConcatReducer, JoinReducer, Reducer
from onmt.layers.sequences import Sequences, as_list

_IN_TIME = ConcatReducer(axis=1)


def _distinct(encoders: Sequence[Encoder]) -> list[Encoder]:
    """An encoder that is listed twice gets weights of its own each time."""
    if not encoders:
        raise ValueError("encoders must not be empty")
    for encoder in encoders:
        require_part("each of encoders", encoder, Encoder)
    return [copy.deepcopy(x) if x in encoders[:i] else x for i, x in enumerate(encoders)]


def _or_joining(argument: str, reducer: Reducer | None) -> Reducer:
    require_part(argument, reducer := reducer or JoinReducer(), Reducer)
    return reducer


class SequentialEncoder(Encoder):
    """A stack of encoders, each of which reads the outputs of the one before.

    Args:
        encoders: The encoders, from bottom to top. One that is listed twice is copied, and shares
            no weights.
        states_reducer: Merges their final states. By default, they are kept in a list.
        transition_layer_fn: A function of a tensor [batch, time, depth] to apply between
            consecutive encoders, or a list of `len(encoders) - 1` such functions.

    Raises:
        ValueError: If `encoders` is empty, or the list of functions has the wrong length.
    """

    def __init__(
        self,
        encoders: Sequence[Encoder],
        states_reducer: Reducer | None = None,
        transition_layer_fn: Function | Sequence[Function] | None = None,
    ) -> None:
        super().__init__()
        self.encoders = _distinct(encoders)
        self.states_reducer = _or_joining("states_reducer", states_reducer)
        self.transitions = one_each("transition_layer_fn", transition_layer_fn, len(encoders) - 1)

    def connect(self, sources: int) -> int:
        for encoder in self.encoders:
            sources = encoder.connect(sources)
        return sources

    def __call__(self, inputs: Any, training: bool) -> tuple[Any, Any]:
        states = []
        for index, encoder in enumerate(self.encoders):
            if index:
                inputs = self.transitions[index - 1](inputs)
            inputs, state = encoder(inputs, training)
            states.append(state)
        return inputs, self.states_reducer.of_states(states)


class ParallelEncoder(Encoder):
    """Several encoders, each on its own source, or all on the same one.

    Args:
        encoders: A list of encoders, or a single encoder to copy for each source.
        outputs_reducer: Merges their outputs. The default concatenates them in time. None keeps
            them in a list, for a decoder that attends to each.
        states_reducer: Merges their final states. By default, they are kept in a list.
        outputs_layer_fn: A function of a tensor [batch, time, depth] to apply to each encoder's
            outputs, or a list with one for each encoder.
        combined_output_layer_fn: A function to apply to the merged outputs.
        share_parameters: Whether the first encoder and its output layer are used for all sources.

    Raises:
        ValueError: If `encoders` is empty. From `connect`, if there are several sources and not one
            for each encoder.
    """

    def __init__(
        self,
        encoders: Encoder | Sequence[Encoder],
        outputs_reducer: Reducer | None = _IN_TIME,
        states_reducer: Reducer | None = None,
        outputs_layer_fn: Function | Sequence[Function] | None = None,
        combined_output_layer_fn: Function | None = None,
        share_parameters: bool = False,
    ) -> None:
        super().__init__()
        self._repeats = not isinstance(encoders, Sequence)
        self._given = tuple(_distinct(encoders if isinstance(encoders, Sequence) else [encoders]))
        self._functions = (outputs_layer_fn,)  # Tuples keep both from becoming child modules yet.
        self.outputs_reducer = _or_joining("outputs_reducer", outputs_reducer)
        self.states_reducer = _or_joining("states_reducer", states_reducer)
        self.combined_layer = Applied(combined_output_layer_fn)
        self.share_parameters = share_parameters
        self.encoders: list[Encoder] = []

    def connect(self, sources: int) -> int:
        count = sources if self._repeats else len(self._given)
        if sources not in (1, count):
            raise ValueError(f"the ParallelEncoder has {count} encoders, but {sources} sources")
        if not self.encoders:
            chosen = list(self._given * count if self._repeats else self._given)
            layers = one_each("outputs_layer_fn", *self._functions, count)
            self.encoders = chosen[:1] * count if self.share_parameters else _distinct(chosen)
            self.output_layers = layers[:1] * count if self.share_parameters else layers
        if any(encoder.connect(1) != 1 for encoder in self.encoders):
            raise ValueError("each encoder in a ParallelEncoder must have one output")
        return count if isinstance(self.outputs_reducer, JoinReducer) else 1

    def __call__(self, inputs: Sequences | list[Sequences], training: bool) -> tuple[Any, Any]:
        self.connect(len(sources := as_list(inputs)))
        outputs, states = [], []
        for index, encoder in enumerate(self.encoders):
            output, state = encoder(sources[index % len(sources)], training)
            outputs.append(self.output_layers[index](output))
            states.append(state)
        merged = self.combined_layer(self.outputs_reducer.of_sequences(outputs))
        return merged, self.states_reducer.of_states(states)
