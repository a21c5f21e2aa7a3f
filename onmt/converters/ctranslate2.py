"""A Transformer in CTranslate2's format."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import runtime as rt
from onmt.decoders import SelfAttentionDecoder
from onmt.encoders import SelfAttentionEncoder
from onmt.errors import UserError, importing_extra
from onmt.inputters import WordEmbedder
from onmt.layers import SinusoidalPositionEncoder
from onmt.layers.multi_head import SelfAttention
from onmt.layers.norm import NORM_EPSILON
from onmt.layers.sublayers import Sublayer
from onmt.models import Model, SequenceToSequence
from onmt.text.vocabulary import UNKNOWN, ImportedVocabulary, Vocabulary

Weights = Mapping[str, np.ndarray]


def write_ctranslate2(directory: Path, model: Model, weights: Weights, quantize: bool) -> None:
    encoder, decoder = _stacks(model)
    with importing_extra("ctranslate2", "This format"):
        from ctranslate2 import specs
    spec = specs.TransformerSpec(
        specs.TransformerEncoderSpec(
            len(encoder.layers), encoder.config.heads, encoder.config.pre_norm
        ),
        specs.TransformerDecoderSpec(
            len(decoder.layers), decoder.config.heads, decoder.config.pre_norm
        ),
    )
    spec.config.layer_norm_epsilon = NORM_EPSILON
    source, target = (weights[x.owner.path_of("embedding")] for x in model.examples.embedders)
    spec.encoder.embeddings[0].weight, spec.decoder.embeddings.weight = source, target
    spec.decoder.projection.weight = weights.get(model.output_layer.path_of("kernel"), target)
    spec.decoder.projection.bias = weights[model.output_layer.path_of("bias")]
    stacks: list[Any] = [(spec.encoder, encoder), (spec.decoder, decoder)]
    for theirs, ours in stacks:
        if ours.config.pre_norm:
            _set_norm(theirs.layer_norm, ours.path_of("norm"), weights)
        for their_layer, layer in zip(theirs.layer, ours.layers, strict=True):
            attention, ffn = their_layer.self_attention, their_layer.ffn
            _set(attention, attention.linear, layer.self_attention, "qkv output", weights)
            _set(ffn, [ffn.linear_0, ffn.linear_1], layer.feed_forward, "inner outer", weights)
    for their_layer, layer in zip(spec.decoder.layer, decoder.layers, strict=True):
        attention = their_layer.attention
        _set(attention, attention.linear, layer.source_attentions[0], "q kv output", weights)
    spec.register_source_vocabulary(_tokens(model.examples.texts[0].vocabulary))
    spec.register_target_vocabulary(_tokens(model.target.vocabulary))
    spec.validate()
    spec.optimize("int8" if quantize else None)
    spec.save(str(directory))


def _stacks(model: Model) -> tuple[SelfAttentionEncoder, SelfAttentionDecoder]:
    encoder = decoder = None
    if isinstance(model, SequenceToSequence) and isinstance(model.source_inputter, WordEmbedder):
        encoder, decoder = model.encoder, model.decoder
    if isinstance(encoder, SelfAttentionEncoder) and isinstance(decoder, SelfAttentionDecoder):
        stacks = zip((encoder.config, decoder.config), model.examples.embedders, strict=True)
        is_plain = all(
            config.units == x.owner.embedding_size
            and not isinstance(x.vocabulary, ImportedVocabulary)
            and config.activation is rt.nn.relu
            and config.is_standard
            and type(config.position_encoder) is SinusoidalPositionEncoder
            and config.position_encoder.endpoint
            and not config.position_encoder.reducer
            for config, x in stacks
        )
        if is_plain and isinstance(decoder.layers[0].self_attention, SelfAttention):
            return encoder, decoder
    raise UserError(
        "The export to CTranslate2 takes only Transformers of one source of words, with sinusoidal "
        "positions, embeddings of num_units, ReLU, and no average attention. It takes no SSRU, and "
        "no imported model or its settings."
    )


def _set(spec: Any, linears: Any, sublayer: Sublayer, names: str, weights: Weights) -> None:
    _set_norm(spec.layer_norm, sublayer.path_of("norm"), weights)
    for linear, name in zip(linears, names.split(), strict=True):
        linear.weight = np.ascontiguousarray(weights[sublayer.path_of(f"{name}/kernel")].T)
        linear.bias = weights[sublayer.path_of(f"{name}/bias")]


def _set_norm(spec: Any, path: str, weights: Weights) -> None:
    spec.gamma, spec.beta = weights[f"{path}/gamma"], weights[f"{path}/beta"]


def _tokens(vocabulary: Vocabulary) -> list[str]:
    """Lists the tokens, with <unk> last. A listed <unk> is an unused row, so it is renamed."""
    return [*("<unused>" if token == UNKNOWN else token for token in vocabulary.tokens), UNKNOWN]
