import math

import numpy as np
import pytest

import runtime as rt
from onmt import decoders, encoders, layers
from onmt.layers.sequences import Sequences
from onmt.models import catalog
from onmt.models.inputs import Inputs
from onmt.text.vocabulary import Vocabulary


@pytest.mark.parametrize(
    ("name", "encoder", "decoder", "units"),
    [
        ("NMTSmall", 2 * 1025 * 2048, (1537 + 1025) * 2048, 512),
        ("NMTMedium", 2 * (769 + 3 * 513) * 1024, (1537 + 3 * 1025) * 2048, 512),
        ("NMTBig", 2 * 4 * 1025 * 2048, (2561 + 3 * 2049) * 4096, 1024),
    ],
)
def test_the_catalog_has_the_sizes_of_the_original(name, encoder, decoder, units):
    model, inputs = getattr(catalog, name)(), Inputs()
    sizes = {"source_words_vocabulary": 24998, "target_words_vocabulary": 35819}
    model.initialize(
        {key: Vocabulary(["", "<s>", "</s>", *map(str, range(n - 3))]) for key, n in sizes.items()}
    )
    model.token_losses(inputs.source, inputs.target)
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
    ],
)
def test_padding_changes_no_output_or_state(encoder):
    batch = sequences([5, 2, 0], 5, 4)
    alone = Sequences(batch.values[1:2, :2], batch.lengths[1:2])
    (padded, state), (expected, expected_state) = run(
        [encoder(x, training=False) for x in (batch, alone)]
    )
    np.testing.assert_allclose(padded.values[1, :2], expected.values[0], atol=1e-6)
    assert not padded.values[1:, 2:].any()
    for a, b in zip(rt.nest.flatten(state), rt.nest.flatten(expected_state), strict=True):
        np.testing.assert_allclose(a[1], b[0], atol=1e-6)
        assert not a[2].any()


@pytest.mark.parametrize(
    "options", [{}, {"output_is_attention": False, "residual_connections": True}]
)
def test_a_decoder_gives_at_once_what_it_gives_step_by_step(options):
    decoder = decoders.AttentionalRNNDecoder(3, 6, layers.DenseBridge(rt.tanh), **options)
    memory, inputs = sequences([3, 1], 3, 5), sequences([4, 4], 4, 2).values
    state, steps = decoder.start(memory, memory.values[:, 0]), []
    whole = decoder(inputs, state, training=False)
    for position in range(4):
        output, state = decoder.step(inputs[:, position : position + 1], state)
        steps.append(output)
    np.testing.assert_allclose(*run([whole, rt.concat(steps, 1)]), atol=1e-6)


def test_dropout_acts_in_training_alone():
    encoder, inputs = (
        encoders.UnidirectionalRNNEncoder(1, 200, dropout=0.25),
        sequences([9] * 4, 9, 4),
    )
    rt.set_random_seed(1)
    dropped, kept = run([encoder(inputs, training)[0].values for training in (True, False)])
    assert (dropped == 0).mean() == pytest.approx(0.25, abs=0.02)
    np.testing.assert_allclose(dropped[dropped != 0], kept[dropped != 0] / 0.75, rtol=1e-5)
