"""Where each of our variables lies in a checkpoint of OpenNMT-tf."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from onmt.decoders import AttentionalRNNDecoder, SelfAttentionDecoder
from onmt.encoders import BidirectionalRNNEncoder, SelfAttentionEncoder, UnidirectionalRNNEncoder
from onmt.errors import unsupported
from onmt.layers import DenseBridge
from onmt.layers.cell_stack import CellStack
from onmt.layers.multi_head import AverageAttention, SelfAttention, SourceAttention
from onmt.layers.sublayers import FeedForward, LayerNorm, Sublayer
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
    source, target = (inputter.owner.path_of("embedding") for inputter in model.inputters)
    if source == target:
        yield Stored(f"{scope}/shared_embeddings/w_embs", [source])
    else:
        yield Stored(f"{scope}/encoder/w_embs", [source])
        yield Stored(f"{scope}/decoder/w_embs", [target])
    yield from stored_tensors(model.encoder, f"{scope}/encoder")
    yield from stored_tensors(model.decoder, f"{scope}/decoder")
    kernel, bias = model.output_layer.path_of("kernel"), model.output_layer.path_of("bias")
    if model.ties_output:
        yield Stored(f"{scope}/bias", [bias])
        return
    # A dense bridge is built first, and takes the plain names.
    suffix = "_1" if isinstance(getattr(model.decoder, "bridge", None), DenseBridge) else ""
    yield Stored(f"{scope}/decoder/dense/kernel{suffix}", [kernel], transposed=True)
    yield Stored(f"{scope}/decoder/dense/bias{suffix}", [bias])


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


@stored_tensors.register
def _(stack: SelfAttentionEncoder, scope: str) -> Iterator[Stored]:
    yield from _norm(stack.norm, scope)
    for index, layer in enumerate(stack.layers):
        yield from _sublayer(layer.self_attention, f"{scope}/layer_{index}/multi_head")
        yield from _sublayer(layer.feed_forward, f"{scope}/layer_{index}/ffn")


@stored_tensors.register
def _(stack: SelfAttentionDecoder, scope: str) -> Iterator[Stored]:
    yield from _norm(stack.norm, scope)
    for index, layer in enumerate(stack.layers):
        averages = isinstance(layer.self_attention, AverageAttention)
        first = "average_attention" if averages else "masked_multi_head"
        yield from _sublayer(layer.self_attention, f"{scope}/layer_{index}/{first}")
        yield from _sublayer(layer.source_attention, f"{scope}/layer_{index}/multi_head")
        yield from _sublayer(layer.feed_forward, f"{scope}/layer_{index}/ffn")


_DENSE_NAMES: dict[type[Sublayer], dict[str, str]] = {
    SelfAttention: {"qkv": "conv1d", "output": "conv1d_1"},
    SourceAttention: {"q": "conv1d", "kv": "conv1d_1", "output": "conv1d_2"},
    FeedForward: {"inner": "conv1d", "outer": "conv1d_1"},
    AverageAttention: {"inner": "conv1d", "outer": "conv1d_1", "gates": "dense"},
}


def _sublayer(sublayer: Sublayer, scope: str) -> Iterator[Stored]:
    yield from _norm(sublayer.norm, scope)
    for ours, theirs in _DENSE_NAMES[type(sublayer)].items():
        for name in ("kernel", "bias"):
            yield Stored(f"{scope}/{theirs}/{name}", [sublayer.path_of(f"{ours}/{name}")])


def _norm(norm: LayerNorm, scope: str) -> Iterator[Stored]:
    for name in ("gamma", "beta"):
        yield Stored(f"{scope}/LayerNorm/{name}", [norm.path_of(name)])
