import math

import numpy as np
import pytest

import runtime as rt
from onmt import decoders, encoders, layers
from onmt.layers.sequences import Sequences
from onmt.models import catalog
from onmt.text.vocabulary import Vocabulary


def build(name, source_lines, target_lines):
    model, lines = getattr(catalog, name)(), {"source": source_lines, "target": target_lines}
    model.initialize({f"{side}_words_vocabulary": vocabulary(x) for side, x in lines.items()})
    model.losses(*model.examples.placeholders())


def vocabulary(lines):
    return Vocabulary(["", "<s>", "</s>", *map(str, range(lines - 3))])


@pytest.mark.parametrize(
    ("name", "encoder", "decoder", "units"),
    [
        ("NMTSmall", 2 * 1025 * 2048, (1537 + 1025) * 2048, 512),
        ("NMTMedium", 2 * (769 + 3 * 513) * 1024, (1537 + 3 * 1025) * 2048, 512),
        ("NMTBig", 2 * 4 * 1025 * 2048, (2561 + 3 * 2049) * 4096, 1024),
    ],
)
def test_the_catalog_has_the_sizes_of_the_original(name, encoder, decoder, units):
    build(name, 24998, 35819)
    count = sum(math.prod(weight.dims) for weight in rt.trainable_variables())
    assert count == (24999 + 35820) * 512 + encoder + decoder + 3 * units**2 + (units + 1) * 35820
    assert name != "NMTSmall" or count == 59_746_796


def run(tensors):
    session = rt.Session()
    session.run(rt.global_variables_initializer())
    return session.run(tensors)


def sequences(lengths, time, depth):
    values = np.random.default_rng(0).normal(size=(len(lengths), time, depth))
    return Sequences(rt.constant(values, rt.float32), rt.constant(lengths))


@pytest.mark.parametrize(
    "encoder",
    [
        encoders.UnidirectionalRNNEncoder(3, 6, residual_connections=True),
        encoders.BidirectionalRNNEncoder(2, 6),
        encoders.BidirectionalRNNEncoder(1, 6, layers.ConcatReducer()),
        encoders.SelfAttentionEncoder(2, 4, 2, 7),
        encoders.UnidirectionalRNNEncoder(1, 6, layers.GRUCell),
        encoders.GoogleRNNEncoder(3, 6),
        encoders.RNMTPlusEncoder(3, 6),
        encoders.PyramidalRNNEncoder(2, 6),
        encoders.ConvEncoder(3, 6, 4),
        encoders.MeanEncoder(),
        encoders.SequentialEncoder([encoders.ConvEncoder(1, 5), encoders.MeanEncoder()]),
        encoders.ParallelEncoder([encoders.ConvEncoder(1, 4), encoders.MeanEncoder()]),
    ],
)
def test_padding_changes_no_output_or_state(encoder):
    batch = sequences([5, 2, 0], 5, 4)
    alone = Sequences(batch.values[1:2, :2], batch.lengths[1:2])
    (padded, state), (expected, expected_state) = run(
        [encoder(x, training=False) for x in (batch, alone)]
    )
    (length,) = expected.lengths
    assert padded.lengths[1] == length > 0
    np.testing.assert_allclose(padded.values[1, :length], expected.values[0, :length], atol=1e-4)
    for a, b in zip(rt.nest.flatten(state), rt.nest.flatten(expected_state), strict=True):
        np.testing.assert_allclose(a[1], b[0], atol=1e-4)
        assert not a[2].any()


@pytest.mark.parametrize(
    "decoder",
    [
        decoders.AttentionalRNNDecoder(2, 6, layers.DenseBridge(rt.tanh)),
        decoders.AttentionalRNNDecoder(
            3, 6, layers.ZeroBridge(), output_is_attention=False, residual_connections=True
        ),
        decoders.RNNDecoder(2, 6, layers.DenseBridge(), layers.GRUCell),
        decoders.MultiAttentionalRNNDecoder(
            3, 6, [0, 2], [layers.LuongMonotonicAttention, layers.BahdanauAttention]
        ),
        decoders.RNMTPlusDecoder(3, 6, 2, layers.LSTMCell),
        decoders.SelfAttentionDecoder(2, 6, 2, 9),
        decoders.SelfAttentionDecoder(2, 6, 3, 9, pre_norm=False),
        decoders.SelfAttentionDecoder(2, 6, 1, 9, self_attention_type="average"),
    ],
)
def test_a_decoder_gives_at_once_what_it_gives_step_by_step(decoder, kernels):
    rt.set_random_seed(1)
    memory, inputs = sequences([3, 1], 3, 5), sequences([40, 33], 40, 6)
    state, steps = decoder.start(2, [memory], memory.values[:, 0]), []
    whole = decoder(inputs, state, training=False)
    for position in range(40):  # Enough for a cache to outgrow its first buffer.
        decoded, state = decoder.step(inputs.values[:, position : position + 1], state)
        steps.append(decoded)
    for at_once, *parts in zip(*run([whole, *steps]), strict=True):
        first, second = np.concatenate(parts, 1)
        np.testing.assert_allclose(at_once, [*first, *second[:33]], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "units", "extra"),
    [
        ("Transformer", 512, 0),
        ("TransformerFP16", 512, 0),
        ("TransformerBig", 1024, 0),
        ("TransformerBigFP16", 1024, 0),
        ("TransformerAAN", 512, 6 * (8 * 512**2 + 3 * 512)),
    ],
)
def test_the_transformers_have_the_sizes_of_the_original(name, units, extra):
    build(name, 99, 199)
    attention, feed_forward = 4 * units**2 + 6 * units, 8 * units**2 + 7 * units
    expected = 18 * attention + 12 * feed_forward + (4 + 100 + 2 * 200) * units + 200 + extra
    assert sum(math.prod(weight.dims) for weight in rt.trainable_variables()) == expected


def test_post_norm_normalises_after_the_sum_and_has_no_last_norm():
    encoder = encoders.SelfAttentionEncoder(1, 4, 2, 7, position_encoder=None, pre_norm=False)
    inputs = sequences([1], 1, 4)
    outputs = encoder(inputs, training=False)[0].values
    x, outputs, w = run([inputs.values * 2, outputs, encoder.weights()])

    def dense(x, name):
        return x @ w[f"layers/0/{name}/kernel"] + w[f"layers/0/{name}/bias"]

    def norm(x):
        return (x - x.mean()) / x.std()

    # With one word, attention gives that word's value.
    x = norm(x + dense(dense(x, "self_attention/qkv")[..., 8:], "self_attention/output"))
    x = norm(x + dense(np.maximum(dense(x, "feed_forward/inner"), 0), "feed_forward/outer"))
    np.testing.assert_allclose(outputs, x, atol=1e-4)
    assert "norm/gamma" not in w


def test_dropout_acts_in_training_alone():
    encoder, inputs = (
        encoders.UnidirectionalRNNEncoder(1, 200, dropout=0.25),
        sequences([9] * 4, 9, 4),
    )
    rt.set_random_seed(1)
    dropped, kept = run([encoder(inputs, training)[0].values for training in (True, False)])
    assert (dropped == 0).mean() == pytest.approx(0.25, abs=0.02)
    np.testing.assert_allclose(dropped[dropped != 0], kept[dropped != 0] / 0.75, rtol=1e-5)
