"""The search alone, on models that are tables of log-probabilities by position and last word."""

import itertools

import numpy as np
import pytest

import runtime as rt
from onmt.data.corpus import pad
from onmt.decoders.decoder import DecoderState
from onmt.layers.sequences import Sequences
from onmt.search.beam import BeamSearch, Prefix
from onmt.search.candidates import Sampler

START, END = 1, 2


def search(tables, *settings, prefixes=None):
    """`tables` is [sentences, position, last word, next word]."""
    sentences, positions, words, _ = tables.shape
    rows = rt.constant(tables.reshape(-1, words), rt.float32)

    def step(last, state):
        row = (state.per_sentence[:, None] * positions + state.per_hypothesis) * words + last
        attention = rt.gather(np.eye(words, dtype=np.float32), last)  # At the last word's id.
        return (rt.gather(rows, row), attention), state._replace(
            per_hypothesis=state.per_hypothesis + 1
        )

    state = DecoderState(rt.range(sentences), rt.zeros([sentences, 1], rt.int32))
    prefix = prefixes and Prefix(Sequences(*map(rt.constant, pad(prefixes))))
    rt.set_random_seed(1)
    found = rt.Session().run(BeamSearch(*settings)(step, state, sentences, prefix))
    # Each hypothesis must have its own alignment, whatever beams it has passed through.
    is_real = np.arange(1, found.ids.shape[2]) < found.lengths[..., None]
    np.testing.assert_array_equal(
        found.attention.argmax(-1)[..., 1:][is_real], found.ids[..., :-1][is_real]
    )
    return [
        [(ids[:length].tolist(), score) for ids, length, score in zip(*best, strict=True)]
        for best in zip(*found[:3], strict=True)
    ]


def random_tables(*shape):
    return np.log(np.random.default_rng(0).dirichlet(np.ones(shape[-1]), shape[:-1]))


def log_probability(table, words):
    return sum(table[i, a, b] for i, (a, b) in enumerate(itertools.pairwise([START, *words])))


@pytest.mark.parametrize("penalty", [0, 2])
def test_a_beam_that_holds_everything_finds_what_exhaustive_search_does(kernels, penalty):
    tables = random_tables(6, 3, 4, 4)
    others = [0, 1, 3]
    everything = [[*words, END] for n in range(3) for words in itertools.product(others, repeat=n)]
    everything += map(list, itertools.product(others, repeat=3))
    for table, found in zip(tables, search(tables, 40, penalty, 3), strict=True):
        ranked = sorted(
            everything, key=lambda w: -log_probability(table, w) / ((5 + len(w)) / 6) ** penalty
        )
        assert [words for words, _ in found] == [[w for w in words if w != END] for words in ranked]
        assert [score for _, score in found] == pytest.approx(
            [log_probability(table, w) for w in ranked], abs=1e-5
        )


def test_a_width_of_one_is_greedy():
    tables = random_tables(20, 6, 5, 5)
    for table, [(found, _)] in zip(tables, search(tables, 1, 1.0, 6), strict=True):
        words = [START]
        while len(words) <= 6 and words[-1] != END:
            words.append(table[len(words) - 1, words[-1]].argmax())
        assert found == [word for word in words[1:] if word != END]


def test_sentences_that_leave_early_change_no_other():
    tables = random_tables(12, 9, 5, 5)
    together = search(tables, 3, 0.6, 9)
    assert len({len(best[0][0]) for best in together}) > 2
    assert together == [search(table[None], 3, 0.6, 9)[0] for table in tables]


@pytest.mark.parametrize(("penalty", "length"), [(0, 1), (1, 7)])
def test_each_hypothesis_is_normalised_by_its_own_length(penalty, length):
    """Word 3 and </s> have -2.0 in all; seven of word 4 and </s> have -2.4."""
    probabilities = np.zeros((8, 40, 40))
    probabilities[0, START, [3, 4]] = np.exp([-2.0, -2.4])
    probabilities[1, 3, END] = probabilities[1:7, 4, 4] = probabilities[7, 4, END] = 1
    probabilities[..., 5:] = (1 - probabilities.sum(-1, keepdims=True)) / 35
    (best,) = search(np.log(probabilities + 1e-30)[None], 2, penalty, 8)
    assert len(best[0][0]) == length
    assert sorted(score for _, score in best) == pytest.approx([-2.4, -2.0])


@pytest.mark.parametrize("sampler", [None, Sampler(0, 1.0), Sampler(2, 1.0)])
@pytest.mark.parametrize("width", [1, 3])
def test_prefixes_and_a_minimum_length_hold_and_scores_stay_true(kernels, sampler, width):
    tables, prefixes = random_tables(9, 30, 6, 6), [[], [5], [4, 4, 0, 3, 5]] * 3
    found = search(tables, width, 0.0, 30, 3, sampler, prefixes=prefixes)
    for table, prefix, hypotheses in zip(tables, prefixes, found, strict=True):
        assert len(hypotheses) == width
        assert hypotheses == sorted(hypotheses, key=lambda x: -x[1])
        for words, score in hypotheses:
            assert words[: len(prefix)] == prefix
            assert len(words) >= 3
            assert score == pytest.approx(log_probability(table, [*words, END][:30]), abs=1e-4)


@pytest.mark.parametrize(
    ("top_k", "temperature", "minimum", "weights"),
    [
        (0, 1.0, 0, [1, 2, 4, 3]),
        (0, 0.5, 0, [1, 4, 16, 9]),
        (2, 1.0, 0, [0, 0, 4, 3]),
        (2, 1.0, 1, [0, 2, 0, 3]),
        (9, 1.0, 1, [1, 2, 0, 3]),
    ],
)
def test_samples_follow_the_distribution(kernels, top_k, temperature, minimum, weights):
    tables = np.broadcast_to(np.log([0.1, 0.2, 0.4, 0.3]), (1000, 1, 4, 4))
    found = search(tables, 5, 0.0, 1, minimum, Sampler(top_k, temperature))
    words = [[*words, END][0] for samples in found for words, _ in samples]
    expected = np.array(weights) / sum(weights)
    assert np.bincount(words, minlength=4) / 5000 == pytest.approx(expected, abs=0.025)
