"""Maps the variables of encoders and decoders to their names in OpenNMT-tf's checkpoints."""

import functools

from onmt import decoders, encoders
from onmt.compat import layer_names as at
from onmt.compat.layer_names import Names
from onmt.layers import DenseBridge
from onmt.layers.multi_head import AverageAttention


@functools.singledispatch
def part_tensors(part: object, scope: str) -> Names:
    """The tensors of a part that OpenNMT-tf built under the name `scope`."""
    raise at.unknown(part)


@part_tensors.register
def _(encoder: encoders.MeanEncoder, scope: str) -> Names:
    yield from ()


@part_tensors.register
def _(encoder: encoders.UnidirectionalRNNEncoder, scope: str) -> Names:
    yield from at.cells(encoder.forward, f"{scope}/rnn")


@part_tensors.register
def _(encoder: encoders.BidirectionalRNNEncoder, scope: str) -> Names:
    yield from at.cells(encoder.forward, f"{scope}/bidirectional_rnn/fw")
    yield from at.cells(encoder.backward, f"{scope}/bidirectional_rnn/bw")


@part_tensors.register
def _(encoder: encoders.GoogleRNNEncoder, scope: str) -> Names:
    for each in encoder.encoders:
        yield from part_tensors(each, scope)


@part_tensors.register(encoders.PyramidalRNNEncoder)
@part_tensors.register(encoders.RNMTPlusEncoder)
def _(encoder: encoders.PyramidalRNNEncoder | encoders.RNMTPlusEncoder, scope: str) -> Names:
    for index, layer in enumerate(encoder.layers):
        yield from part_tensors(layer, f"{scope}/layer_{index}")
    if isinstance(encoder, encoders.RNMTPlusEncoder):
        yield from at.dense(encoder.projection, f"{scope}/projection/dense")


@part_tensors.register
def _(encoder: encoders.ConvEncoder, scope: str) -> Names:
    yield from at.positions(encoder.position_encoder, scope)
    for name, stack in {"cnn_a": encoder.output_layers, "cnn_c": encoder.state_layers}.items():
        for index, layer in enumerate(stack):
            yield from at.dense(layer, at.numbered(f"{scope}/{name}/conv1d", index))


@part_tensors.register
def _(encoder: encoders.SelfAttentionEncoder, scope: str) -> Names:
    yield from at.positions(encoder.position_encoder, scope)
    yield from at.norm(encoder.norm, f"{scope}/LayerNorm")
    for index, layer in enumerate(encoder.layers):
        yield from at.sublayer(layer.self_attention, f"{scope}/layer_{index}/multi_head")
        yield from at.sublayer(layer.feed_forward, f"{scope}/layer_{index}/ffn")


@part_tensors.register
def _(encoder: encoders.SequentialEncoder, scope: str) -> Names:
    for index, each in enumerate(encoder.encoders):
        yield from part_tensors(each, f"{scope}/encoder_{index}")
    for index, transition in enumerate(encoder.transitions, 1):
        yield from at.applied(transition, f"{scope}/encoder_{index}")


@part_tensors.register
def _(encoder: encoders.ParallelEncoder, scope: str) -> Names:
    names = [f"encoder_{index}" for index in range(len(encoder.encoders))]
    for index, name in enumerate(["parallel_encoder"] if encoder.share_parameters else names):
        yield from part_tensors(encoder.encoders[index], f"{scope}/{name}")
        yield from at.applied(encoder.output_layers[index], f"{scope}/{name}")
    yield from at.applied(encoder.combined_layer, scope)


@part_tensors.register
def _(decoder: decoders.RNNDecoder, scope: str) -> Names:
    if isinstance(decoder.bridge, DenseBridge):
        yield from at.dense(decoder.bridge, f"{scope}/dense")
    if isinstance(decoder, decoders.AttentionalRNNDecoder):
        wrapper = f"{scope}/decoder/attention_wrapper"
        yield from at.cells(decoder.cells, wrapper, has_feedback=True)
        yield from at.mechanism(decoder.attention, wrapper, f"{scope}/memory_layer")
    else:
        yield from at.cells(decoder.cells, f"{scope}/decoder")


@part_tensors.register
def _(decoder: decoders.MultiAttentionalRNNDecoder, scope: str) -> Names:
    scopes = at.cell_scopes(decoder.cells, f"{scope}/decoder")
    for index, layer in enumerate(decoder.attention_layers):
        scopes[layer] += "/attention_wrapper"
        memory_layer = at.numbered(f"{scope}/memory_layer", index)
        yield from at.mechanism(decoder.attentions[index], scopes[layer], memory_layer)
    for layer, cell in enumerate(decoder.cells.layers):
        yield from at.cell(cell, scopes[layer], layer in decoder.attention_layers)


@part_tensors.register
def _(decoder: decoders.RNMTPlusDecoder, scope: str) -> Names:
    for index, cell in enumerate(decoder.cells.layers):
        yield from at.cell(cell, f"{scope}/decoder/rnn_{index}")
    for index, layer in enumerate([decoder.q, decoder.kv, decoder.output]):
        name = at.numbered(f"{scope}/decoder/multi_head_attention/conv1d", index)
        yield from at.dense(layer, name)


@part_tensors.register
def _(decoder: decoders.SelfAttentionDecoder, scope: str) -> Names:
    yield from at.positions(decoder.position_encoder, scope)
    yield from at.norm(decoder.norm, f"{scope}/LayerNorm")
    for index, layer in enumerate(decoder.layers):
        own, averages = f"{scope}/layer_{index}", isinstance(layer.self_attention, AverageAttention)
        first = "average_attention" if averages else "masked_multi_head"
        yield from at.sublayer(layer.self_attention, f"{own}/{first}")
        for source, attention in enumerate(layer.source_attentions):
            yield from at.sublayer(attention, at.numbered(f"{own}/multi_head", source))
        yield from at.sublayer(layer.feed_forward, f"{own}/ffn")


@part_tensors.register
def _(decoder: decoders.SelfAttentionDecoderV2, scope: str) -> Names:
    yield from at.positions(decoder.position_encoder, scope)
    scope += "/self_attention_decoder_v2"
    yield from at.norm(decoder.norm, f"{scope}/output_norm")
    for index, layer in enumerate(decoder.layers):
        first, second = (f"{scope}/layer_{index}/sub_layer_{number}" for number in (0, 1))
        yield from at.norm(layer.self_attention.norm, f"{first}/input_norm")
        names = {"queries": "qkv", "keys": "qkv", "values": "qkv", "output": "output"}
        for theirs, ours in names.items():
            name = f"{first}/masked_multi_head_attention/linear_{theirs}"
            yield from at.dense(getattr(layer.self_attention, ours), name)
        yield from at.norm(layer.feed_forward.norm, f"{second}/input_norm")
        yield from at.dense(layer.feed_forward.inner, f"{second}/feed_forward/inner")
        yield from at.dense(layer.feed_forward.outer, f"{second}/feed_forward/outer")
