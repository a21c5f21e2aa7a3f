"""Where each of our variables lies in a checkpoint of OpenNMT-tf."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from onmt.decoders import AttentionalRNNDecoder
from onmt.encoders import BidirectionalRNNEncoder, UnidirectionalRNNEncoder
from onmt.errors import unsupported
from onmt.layers import DenseBridge
from onmt.layers.cell_stack import CellStack
from onmt.models import SequenceToSequence


class Stored(NamedTuple):
    """One of its tensors, and our variables that are its rows, from top to bottom."""

    name: str
    parts: list[str]
    transposed: bool = False


@functools.singledispatch
def stored_tensors(part: object, scope: str) -> Iterator[Stored]:
    """The tensors of a part of a model that OpenNMT-tf built under the name `scope`."""
    raise unsupported(f"Opening a checkpoint of OpenNMT-tf with a {type(part).__name__}")


@stored_tensors.register
def _(model: SequenceToSequence, scope: str) -> Iterator[Stored]:
    yield Stored(f"{scope}/encoder/w_embs", [model.source_inputter.path_of("embedding")])
    yield Stored(f"{scope}/decoder/w_embs", [model.target_inputter.path_of("embedding")])
    yield from stored_tensors(model.encoder, f"{scope}/encoder")
    yield from stored_tensors(model.decoder, f"{scope}/decoder")
    # A dense bridge is built first, and takes the plain names.
    suffix = "_1" if isinstance(getattr(model.decoder, "bridge", None), DenseBridge) else ""
    output = model.output_layer
    yield Stored(
        f"{scope}/decoder/dense/kernel{suffix}", [output.path_of("kernel")], transposed=True
    )
    yield Stored(f"{scope}/decoder/dense/bias{suffix}", [output.path_of("bias")])


@stored_tensors.register
def _(encoder: UnidirectionalRNNEncoder, scope: str) -> Iterator[Stored]:
    yield from _cells(encoder.forward, f"{scope}/rnn")


@stored_tensors.register
def _(encoder: BidirectionalRNNEncoder, scope: str) -> Iterator[Stored]:
    yield from _cells(encoder.forward, f"{scope}/bidirectional_rnn/fw")
    yield from _cells(encoder.backward, f"{scope}/bidirectional_rnn/bw")


@stored_tensors.register
def _(decoder: AttentionalRNNDecoder, scope: str) -> Iterator[Stored]:
    wrapper = f"{scope}/decoder/attention_wrapper"
    yield from _cells(decoder.cells, wrapper, has_feedback=True)
    yield Stored(f"{scope}/memory_layer/kernel", [decoder.attention.memory_layer.path_of("kernel")])
    yield Stored(f"{wrapper}/attention_layer/kernel", [decoder.attention_layer.path_of("kernel")])
    if isinstance(decoder.bridge, DenseBridge):
        for name in ("kernel", "bias"):
            yield Stored(f"{scope}/dense/{name}", [decoder.bridge.path_of(name)])


def _cells(stack: CellStack, scope: str, has_feedback: bool = False) -> Iterator[Stored]:
    for index, cell in enumerate(stack.layers):
        layer = f"{scope}/multi_rnn_cell/cell_{index}" if len(stack.layers) > 1 else scope
        inputs = (
            ["input", "feedback", "recurrent"]
            if has_feedback and not index
            else ["input", "recurrent"]
        )
        yield Stored(f"{layer}/lstm_cell/kernel", [cell.path_of(f"{x}_kernel") for x in inputs])
        yield Stored(f"{layer}/lstm_cell/bias", [cell.path_of("bias")])
